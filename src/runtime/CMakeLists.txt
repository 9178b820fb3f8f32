offramp_add_library(offramp_runtime SOURCES *.cpp residency/*.cpp USES offramp_device)
add_subdirectory(kernels)
