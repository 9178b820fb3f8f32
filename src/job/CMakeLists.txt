offramp_add_library(offramp_job USES offramp_offload offramp_proxy nlohmann_json::nlohmann_json)
target_compile_options(offramp_job PRIVATE -Os)  # set-up and reports
offramp_add_data(page)
