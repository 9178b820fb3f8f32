# What programs build against: headers, the Fortran module, a CMake package and pkg-config files.
include(CheckLanguage)
include(CMakePackageConfigHelpers)

install(DIRECTORY include/ DESTINATION include)
install(FILES fortran/offramp.f90 fortran/offramp_fortran.c DESTINATION share/offramp/fortran)
install(DIRECTORY examples/api/ DESTINATION share/offramp/examples)

install(EXPORT offramp NAMESPACE offramp:: FILE offramp-targets.cmake DESTINATION lib/cmake/offramp)
write_basic_package_version_file(offramp-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/offramp-config.cmake cmake/offramp-fortran-descriptors.cmake
        ${PROJECT_BINARY_DIR}/offramp-config-version.cmake DESTINATION lib/cmake/offramp)

function(offramp_install_pkg_config name extra_cflags extra_libs)
  configure_file(cmake/offramp.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
offramp_install_pkg_config(offramp "" "")

# For Makefiles, the module comes compiled by this machine's Fortran compiler.
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  include(cmake/offramp-fortran-descriptors.cmake)
  add_library(offramp-fortran STATIC fortran/offramp.f90 fortran/offramp_fortran.c)
  target_link_libraries(offramp-fortran PUBLIC offramp-api)
  offramp_use_fortran_descriptors(offramp-fortran)
  set_target_properties(offramp-fortran PROPERTIES Fortran_MODULE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/modules
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS offramp-fortran DESTINATION lib)
  install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/modules/offramp.mod DESTINATION ${OFFRAMP_PRIVATE_DIR}/modules)
  offramp_install_pkg_config(offramp-fortran "-I\${prefix}/${OFFRAMP_PRIVATE_DIR}/modules" -lofframp-fortran)
else()
  message(STATUS "No Fortran compiler: installing the Fortran module as source only")
endif()
