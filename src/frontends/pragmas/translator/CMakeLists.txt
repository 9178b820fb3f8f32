file(GLOB llvm_directories /usr/lib/llvm-* /usr/lib64/llvm*)
list(SORT llvm_directories COMPARE NATURAL ORDER DESCENDING)
find_path(LIBCLANG_INCLUDE_DIR clang-c/Index.h HINTS ${llvm_directories} PATH_SUFFIXES include)
find_library(LIBCLANG_LIBRARY clang HINTS ${LIBCLANG_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64)
if(NOT LIBCLANG_INCLUDE_DIR OR NOT LIBCLANG_LIBRARY)
  message(STATUS "No libclang: building without the translator for #pragma offload")
  return()
endif()

offramp_add_executable(offramp-translate USES offramp_base ${LIBCLANG_LIBRARY})
target_include_directories(offramp-translate SYSTEM PRIVATE ${LIBCLANG_INCLUDE_DIR})
target_link_options(offramp-translate PRIVATE LINKER:--exclude-libs,ALL)  # libclang has its own libstdc++
target_compile_options(offramp-translate PRIVATE -O1)
set_target_properties(offramp-translate PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
