// Builds a job's JSON report.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "job/state.hpp"

namespace offramp {

using Json = nlohmann::ordered_json;

/// Returns the report that docs/report.md describes.
Json build_report(JobState& state, const std::vector<std::string>& command, double seconds);

/// Returns indented JSON, with invalid UTF-8 bytes replaced.
std::string format_json(const Json& json);

}  // namespace offramp
