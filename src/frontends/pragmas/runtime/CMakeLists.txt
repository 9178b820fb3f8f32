offramp_add_shared(offramp-pragmas SHARED USES offramp_worker_calls)
set_target_properties(offramp-pragmas PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS offramp-pragmas DESTINATION lib)
