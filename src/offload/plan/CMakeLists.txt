offramp_add_library(offramp_plan SOURCES *.cpp */*.cpp USES offramp_offload)
if(NOT OFFRAMP_SANITIZE)
  # The checks fail on Inf and NaN anyway, so they can do without C's slow complex multiplication.
  set_source_files_properties(lapack/verify.cpp staged/nonsymmetric.cpp
                              PROPERTIES COMPILE_OPTIONS -fcx-limited-range)
endif()
