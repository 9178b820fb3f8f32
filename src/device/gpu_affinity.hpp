// The message that offramp-survey writes to standard output for each visible GPU.
#pragma once

#include <sched.h>

#include "device/device.hpp"

namespace offramp {

struct GpuAffinity {
  DeviceInfo info;
  cpu_set_t local_cores;  ///< on the GPU's NUMA node; empty if unknown
};

}  // namespace offramp
