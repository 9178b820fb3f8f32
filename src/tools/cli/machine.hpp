// Lists this machine's devices and memory pools for `devices` and `doctor`.
#pragma once

#include "job/report.hpp"

namespace offramp {

/// Opens each device in turn. The keys are described in docs/devices.md.
Json describe_machine();

}  // namespace offramp
