// Builds the environment that loads Offramp into a program and its children.
#pragma once

#include <string>
#include <vector>

#include "job/settings.hpp"

namespace offramp {

/// Returns this process's environment plus the loader module and the job's socket name. Preserves
/// the user's LD_AUDIT entries and tunables.
std::vector<std::string> build_program_environment(const JobSettings& settings);

}  // namespace offramp
