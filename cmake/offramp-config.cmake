# find_package(offramp) gives offramp::offramp, and in a project with Fortran offramp::fortran.
include(${CMAKE_CURRENT_LIST_DIR}/offramp-targets.cmake)

# Module files are compiler-specific, so the consuming project's compiler builds this one.
if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET offramp_fortran)
  enable_language(C)
  set(offramp_sources ${CMAKE_CURRENT_LIST_DIR}/../../../share/offramp/fortran)
  add_library(offramp_fortran STATIC EXCLUDE_FROM_ALL ${offramp_sources}/offramp.f90
              ${offramp_sources}/offramp_fortran.c)
  add_library(offramp::fortran ALIAS offramp_fortran)
  set(offramp_modules ${CMAKE_CURRENT_BINARY_DIR}/offramp_modules)
  include(${CMAKE_CURRENT_LIST_DIR}/offramp-fortran-descriptors.cmake)
  offramp_use_fortran_descriptors(offramp_fortran)
  set_target_properties(offramp_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${offramp_modules}
                        POSITION_INDEPENDENT_CODE ON)
  target_include_directories(offramp_fortran PUBLIC ${offramp_modules})
  target_link_libraries(offramp_fortran PUBLIC offramp::offramp)
endif()
