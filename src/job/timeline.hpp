// Builds the report's timeline from a job's call history.
#pragma once

#include "job/report.hpp"

namespace offramp {

/// Sets the origin of the job's times to now.
void start_job_clock(JobState& state);

double get_job_seconds(const JobState& state);

/// Returns the "timeline" of docs/report.md, for a job that has run for `seconds`.
Json build_timeline(const JobState& state, double seconds);

}  // namespace offramp
