add_subdirectory(api)
add_subdirectory(intercept)
if(NOT OFFRAMP_SANITIZE)  # these enter programs that have no sanitizer
  foreach(directory worker_calls directives pragmas/runtime pragmas/translator)
    add_subdirectory(${directory})
  endforeach()
endif()
