offramp_add_library(offramp_device USES offramp_calls)
target_compile_definitions(offramp_device PRIVATE
                           OFFRAMP_HAS_CUDA=$<IF:$<BOOL:${OFFRAMP_CUDA_INCLUDE_DIR}>,true,false>)

# For binaries that open devices. Each backend adds its library, which nothing else refers to.
add_library(offramp_backends INTERFACE)
function(offramp_add_backend target)
  offramp_add_library(${ARGV})
  target_link_libraries(offramp_backends INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,${target}>)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()
