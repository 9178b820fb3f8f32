if(NOT TARGET offramp_remote)
  message(STATUS "No MPI: building without offramp serve")
  return()
endif()

offramp_add_executable(offramp-serve USES offramp_remote offramp_job CLI11::CLI11)
target_link_options(offramp-serve PRIVATE LINKER:--exclude-libs,ALL)  # MPI may load its own libstdc++
target_compile_options(offramp-serve PRIVATE -O1)
set_target_properties(offramp-serve PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
