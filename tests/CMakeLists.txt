find_package(GTest REQUIRED)

# One executable for each directory. They are built beside the server, because they start it.
function(offramp_test name shards library)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test-${name} ${sources})
  target_include_directories(test-${name} PRIVATE .)
  target_link_libraries(test-${name} PRIVATE ${library} GTest::gtest_main)
  target_compile_options(test-${name} PRIVATE -Og)
  add_dependencies(test-${name} offramp-server ${mock_libraries})
  foreach(shard RANGE 1 ${shards})
    math(EXPR index "${shard} - 1")
    add_test(NAME ${name}-${shard} COMMAND test-${name} --gtest_brief=1)
    set_tests_properties(${name}-${shard} PROPERTIES TIMEOUT 600 ENVIRONMENT
                         "${test_environment};GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${index}")
  endforeach()
endfunction()

if(OFFRAMP_CUDA_INCLUDE_DIR)
  set(mock_directory ${PROJECT_BINARY_DIR}/mock_cuda)
  set(test_environment LD_LIBRARY_PATH=${mock_directory} OFFRAMP_TEST_DEVICES=cpu,cuda)
  file(STRINGS ${OFFRAMP_CUDA_INCLUDE_DIR}/cublas_api.h major REGEX "define CUBLAS_VER_MAJOR")
  string(REGEX MATCH "[0-9]+" major "${major}")

  function(offramp_mock_library name source version)
    add_library(mock-${name} SHARED mock_cuda/${source})
    target_include_directories(mock-${name} SYSTEM PRIVATE ${OFFRAMP_CUDA_INCLUDE_DIR})
    target_compile_options(mock-${name} PRIVATE -Og)
    target_link_libraries(mock-${name} PRIVATE ${ARGN})
    target_link_options(mock-${name} PRIVATE LINKER:--exclude-libs,ALL)
    set_target_properties(mock-${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} UNITY_BUILD OFF
                          LIBRARY_OUTPUT_DIRECTORY ${mock_directory} CXX_VISIBILITY_PRESET default)
  endfunction()
  set(mock_libraries mock-cuda mock-cublas mock-cusolver mock-cufft)
  offramp_mock_library(cuda driver.cpp 1)
  math(EXPR previous "${major} - 1")
  offramp_mock_library(cublas cublas.cpp ${major} mock-cuda)
  offramp_mock_library(cusolver cusolver.cpp ${previous} mock-cuda)
  offramp_mock_library(cufft cufft.cpp ${previous} mock-cuda fftw3)
endif()

# Reports go to files, because servers have no standard error.
set(log halt_on_error=1:log_path=${PROJECT_BINARY_DIR}/sanitizer-report)
list(APPEND test_environment ASAN_OPTIONS=${log} UBSAN_OPTIONS=${log}
     TSAN_OPTIONS=${log}:report_bugs=1:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/thread_sanitizer.txt)

if(OFFRAMP_SANITIZE)
  list(APPEND test_environment OPENBLAS_NUM_THREADS=1)  # its own threads are not instrumented
endif()

offramp_test(runtime 2 "offramp_job;offramp_calibration")
offramp_test(engine 1 "offramp_job;offramp_intercept;offramp_calibration")
add_dependencies(test-engine offramp-engine)
offramp_test(api 1 offramp-api)
set_target_properties(test-api PROPERTIES BUILD_RPATH $ORIGIN/..)
if(NOT OFFRAMP_SANITIZE)
  offramp_test(netlib 2 offramp_job)
  # To stay short: single precision only on the CPU worker, and there without the largest tester.
  set_property(TEST netlib-1 netlib-2 APPEND PROPERTY ENVIRONMENT
               GTEST_FILTER=-*cuda0_s:*cuda0_c:*LinearEquations*_s:*LinearEquations*_c)
  set_property(TEST netlib-1 netlib-2 PROPERTY COST 100)  # the longest, so they start first
  add_dependencies(test-netlib offramp offramp-engine offramp-loader)
endif()
