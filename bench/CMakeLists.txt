file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(offramp-bench ${sources})
target_link_libraries(offramp-bench PRIVATE offramp_job offramp_calibration CLI11::CLI11)
target_compile_options(offramp-bench PRIVATE -O1)

add_executable(offramp-bench-client client/main.cpp)
target_include_directories(offramp-bench-client PRIVATE .)
target_link_libraries(offramp-bench-client PRIVATE offramp_calibration)

file(GLOB sources CONFIGURE_DEPENDS api_client/*.cpp)
add_executable(offramp-bench-api ${sources})
target_link_libraries(offramp-bench-api PRIVATE offramp-api ${CMAKE_DL_LIBS})
set_target_properties(offramp-bench-api PROPERTIES INSTALL_RPATH $ORIGIN/..)

add_library(offramp-bench-kernels MODULE programs/kernels.cpp)
target_include_directories(offramp-bench-kernels PRIVATE ../include)

add_executable(offramp-bench-scalapack programs/scalapack.cpp)
target_link_libraries(offramp-bench-scalapack PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(offramp-bench-scalapack PRIVATE -O1)

install(TARGETS offramp-bench-scalapack DESTINATION ${OFFRAMP_PRIVATE_DIR})
install(TARGETS offramp-bench offramp-bench-client offramp-bench-api offramp-bench-kernels DESTINATION ${OFFRAMP_PRIVATE_DIR})

file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bench)
foreach(file ../examples/qe/si8.in ../examples/qe/cu31.in programs/numpy_calls.py programs/lapack.py programs/lapack.R
             programs/lapack.m programs/launch_openmp.c programs/launch_opencl.c programs/serve_requests.h programs/launch.py
             programs/pragmas/launch_pragma.c programs/mpi_round_trip.c)
  configure_file(${file} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bench/ COPYONLY)
  install(FILES ${file} DESTINATION ${OFFRAMP_PRIVATE_DIR}/bench)
endforeach()
