offramp_add_executable(offramp DESTINATION bin USES offramp_job offramp_calibration offramp_intercept CLI11::CLI11)
target_compile_definitions(offramp PRIVATE OFFRAMP_VERSION="${PROJECT_VERSION}")
target_compile_options(offramp PRIVATE -O1)  # nothing here is hot, and CLI11 compiles slowly
