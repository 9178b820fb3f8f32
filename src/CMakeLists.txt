include(../cmake/directory_targets.cmake)

foreach(directory base calls device runtime offload job frontends tools)
  add_subdirectory(${directory})
endforeach()
