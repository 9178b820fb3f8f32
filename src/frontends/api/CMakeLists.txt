offramp_add_shared(offramp-api SHARED USES offramp_job offramp_plan offramp_kernels offramp_backends)
target_include_directories(offramp-api INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
set_target_properties(offramp-api PROPERTIES OUTPUT_NAME offramp EXPORT_NAME offramp)
target_compile_features(offramp-api INTERFACE cxx_std_20)
add_dependencies(offramp-api offramp-worker)
install(TARGETS offramp-api EXPORT offramp DESTINATION lib)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
