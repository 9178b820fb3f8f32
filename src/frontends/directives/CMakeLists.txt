offramp_add_shared(offramp-regions MODULE USES offramp_worker_calls)
set_target_properties(offramp-regions PROPERTIES INSTALL_RPATH $ORIGIN/..)
