execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=plugin/include
                OUTPUT_VARIABLE plugin_include_directory OUTPUT_STRIP_TRAILING_WHITESPACE)
include(CheckIncludeFileCXX)
check_include_file_cxx(gmp.h OFFRAMP_HAS_GMP)  # which GCC's headers include
if(NOT EXISTS ${plugin_include_directory}/gcc-plugin.h OR NOT OFFRAMP_HAS_GMP)
  message(STATUS "No GCC plugin headers or gmp.h (Debian: gcc-16-plugin-dev, libgmp-dev): the "
                 "regions of a GCC without offloading will run on the host")
  return()
endif()
add_library(offramp_tables MODULE offload_tables.cpp)
set_target_properties(offramp_tables PROPERTIES PREFIX "")
target_include_directories(offramp_tables SYSTEM PRIVATE ${plugin_include_directory})
target_compile_options(offramp_tables PRIVATE -fno-rtti -fno-exceptions)
install(TARGETS offramp_tables DESTINATION ${OFFRAMP_PRIVATE_DIR})
