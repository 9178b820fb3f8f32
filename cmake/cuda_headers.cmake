# Sets OFFRAMP_CUDA_INCLUDE_DIR. The cuda device needs only NVIDIA's headers to build.
if(SKBUILD)
  # Unless CUDA_HOME is set, NVIDIA's wheels are build requirements, in a temporary directory.
  unset(OFFRAMP_CUDA_INCLUDE_DIR CACHE)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13; print(*nvidia.cu13.__path__, sep=';')"
                  OUTPUT_VARIABLE cuda_wheel_directories OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_path(OFFRAMP_CUDA_INCLUDE_DIR cublas_v2.h PATH_SUFFIXES include
          HINTS ENV CUDA_HOME ${cuda_wheel_directories} ENV CUDA_PATH /usr/local/cuda)

if(OFFRAMP_CUDA_INCLUDE_DIR)
  message(STATUS "CUDA headers: ${OFFRAMP_CUDA_INCLUDE_DIR}")
elseif(SKBUILD)
  message(FATAL_ERROR " The wheel needs CUDA's headers, but CUDA_HOME='$ENV{CUDA_HOME}' has no include/cublas_v2.h.\n"
                      " Set it to a toolkit, or unset it and keep build isolation, so that pip downloads them.")
else()
  message(STATUS "No CUDA headers (set CUDA_HOME): building without the cuda device")
endif()
