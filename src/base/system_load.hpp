// Detects load from other processes on this process's cores.
#pragma once

#include "base/cpu_allocation.hpp"

namespace offramp {

/// Whether the free cores are below 70% of `cores.thread_count`. Samples for 50 ms, and once more
/// to confirm. Hypervisor steal time counts as load.
bool are_cores_busy(const CpuAllocation& cores);

}  // namespace offramp
