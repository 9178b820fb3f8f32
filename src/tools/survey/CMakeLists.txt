offramp_add_executable(offramp-survey USES offramp_cuda)
