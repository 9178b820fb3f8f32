// Configures where OpenMP target and OpenACC regions run, and explains why any run on the host.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/device_assigner.hpp"
#include "job/state.hpp"

namespace offramp {

/// Returns the NAME=VALUE entries to add to the program's environment.
std::vector<std::string> get_region_variables(const JobSettings& settings);

/// Whether GCC's plugin for AMD GPUs is installed and finds a device.
bool has_amd_plugin_device();

/// Whether a library that the job has loaded so far contains regions with GPU code.
bool has_gpu_regions(const JobState& state);

/// Returns why regions ran on the host, with the remedy, or nullopt if none is known to have.
std::optional<std::string> explain_host_regions(const JobState& state);

/// Returns the reason and the remedy if the libgomp at `path` cannot use a GPU.
std::optional<std::string> find_libgomp_obstacle(const std::string& path);

}  // namespace offramp
