// Formats the report as a self-contained HTML page: a head, then one entry per rank.
#pragma once

#include <cstdint>
#include <string>

#include "job/report.hpp"

namespace offramp {

/// Deterministic for a given `job_id`. Throws `unavailable` if the page's files are not installed.
std::string format_page_head(std::uint64_t job_id);

std::string format_page_entry(const Json& report);

}  // namespace offramp
