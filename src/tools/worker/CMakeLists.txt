offramp_add_shared(offramp-worker MODULE USES offramp_cpu offramp_proxy)
target_link_options(offramp-worker PRIVATE LINKER:-z,initfirst)
