offramp_add_shared(offramp-python MODULE USES offramp_intercept $<COMPILE_ONLY:offramp_job>)
target_compile_options(offramp-python PRIVATE -fno-exceptions)
target_link_options(offramp-python PRIVATE LINKER:-z,undefs)  # the interpreter defines its API
offramp_add_data(python_hooks)
