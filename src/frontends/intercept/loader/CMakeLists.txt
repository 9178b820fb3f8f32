offramp_add_shared(offramp-loader MODULE USES offramp_intercept $<COMPILE_ONLY:offramp_job>)
target_compile_options(offramp-loader PRIVATE -O2 -fno-exceptions -fno-rtti -fno-stack-protector
                       -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
set_source_files_properties(system.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin)
target_link_options(offramp-loader PRIVATE -nostdlib LINKER:-z,now)
