offramp_add_library(offramp_base USES Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(offramp_base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(offramp_base PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(offramp_base SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
