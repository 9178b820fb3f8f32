add_library(offramp_intercept INTERFACE)
offramp_add_headers(offramp_intercept INTERFACE)
add_subdirectory(engine)
if(NOT OFFRAMP_SANITIZE)  # a sanitizer needs libc
  add_subdirectory(loader)
  add_subdirectory(python)
endif()
