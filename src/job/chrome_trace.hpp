// Formats a trace in Chrome's trace event format, which Perfetto reads.
#pragma once

#include <string>

#include "runtime/trace.hpp"

namespace offramp {

/// Each stream is a thread of the process that used it, and is named after its device.
std::string format_trace(const Trace& trace);

}  // namespace offramp
