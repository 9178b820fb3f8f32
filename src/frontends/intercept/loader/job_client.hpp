// Connects the loader module to its job's service.
#pragma once

#include "job/request.hpp"
#include "job/state.hpp"

namespace offramp::loader {

/// Saves the job name before the program can modify the environment. Returns false if it is unset.
bool read_job_name();

/// Maps the job state on first use and keeps no descriptor. Returns null if the job has ended. The
/// first call must come from an audit callback, because those are serialized.
JobState* get_job_state();

RegionsReply request_region_settings();

}  // namespace offramp::loader
