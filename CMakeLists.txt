cmake_minimum_required(VERSION 4.4)
project(offramp VERSION 0.1.0 LANGUAGES CXX C ASM)

option(OFFRAMP_TESTS "Build the tests" OFF)
# Each file would parse the headers and instantiate their templates again.
option(CMAKE_UNITY_BUILD "Compile each target's files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(OFFRAMP_SANITIZE "" CACHE STRING "Sanitizers for the runtime and its tests, as in -fsanitize=")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "Offramp needs Linux on x86-64")
endif()

foreach(language CXX C)
  set(compiler "${CMAKE_${language}_COMPILER_ID} ${CMAKE_${language}_COMPILER_VERSION}")
  if(NOT compiler MATCHES "^GNU " OR CMAKE_${language}_COMPILER_VERSION VERSION_LESS 16)
    message(FATAL_ERROR " Offramp needs GCC 16 or newer, but ${CMAKE_${language}_COMPILER} is ${compiler}: set CC and CXX")
  endif()
  set(CMAKE_${language}_STANDARD 23)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
endforeach()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # there are none, and scanning disables unity builds
# -O3 makes the libraries larger and slower to compile; only its vectoriser is needed.
string(REPLACE -O3 "-O2 -fvect-cost-model=dynamic" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# The build tree has the installed layout, so that programs find each other in one way.
set(OFFRAMP_PRIVATE_DIR lib/offramp)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${OFFRAMP_PRIVATE_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${OFFRAMP_PRIVATE_DIR})

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)
if(OFFRAMP_SANITIZE)
  add_compile_options(-fsanitize=${OFFRAMP_SANITIZE} -fno-sanitize-recover=all
                      --param=asan-instrumentation-with-call-threshold=0)  # which compiles faster
  add_link_options(-fsanitize=${OFFRAMP_SANITIZE})
else()
  # What is installed must run where libstdc++ is older. Its archive may hold debug information ten
  # times the size of our code.
  add_link_options(-static-libstdc++ -static-libgcc $<$<CONFIG:Release>:LINKER:--strip-debug>)
endif()

include(cmake/dependencies.cmake)
include(cmake/cuda_headers.cmake)

add_subdirectory(src)
if(NOT OFFRAMP_SANITIZE)
  add_subdirectory(bench)
  include(cmake/package.cmake)
endif()
if(SKBUILD)
  add_subdirectory(python)
endif()
if(OFFRAMP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/offramp)
install(DIRECTORY docs DESTINATION share/doc/offramp)
install(FILES share/offramp.1 DESTINATION share/man/man1)
install(FILES share/completion.bash DESTINATION share/bash-completion/completions RENAME offramp)
include(cmake/debian.cmake)
