// Formats the summary that `offramp run` prints at exit.
#pragma once

#include "job/report.hpp"

namespace offramp {

/// Returns one string per line. `program` is the path of the executable.
std::vector<std::string> format_summary(const Json& report, const std::string& program);

}  // namespace offramp
