offramp_add_library(offramp_offload SOURCES *.cpp plan/*/*.cpp USES offramp_runtime nlohmann_json::nlohmann_json)
target_include_directories(offramp_offload PUBLIC ..)
target_include_directories(offramp_offload SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(plan/lapack/verify.cpp PROPERTIES COMPILE_OPTIONS -fcx-limited-range)
