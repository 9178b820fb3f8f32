// The checks of `offramp doctor` on a file with OpenMP target or OpenACC regions.
#pragma once

#include "job/state.hpp"
#include "tools/cli/doctor_program.hpp"

namespace offramp {

/// `state` belongs to a job in which the loader has listed the file's libraries. Returns false if
/// the file has no regions.
bool check_regions(Findings& findings, const std::string& path, const JobState& state);

}  // namespace offramp
