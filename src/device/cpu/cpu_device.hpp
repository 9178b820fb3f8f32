// The device that computes on this process's cores, and that a server hosts as a CPU worker.
#pragma once

#include <memory>

#include "device/device.hpp"

namespace offramp {

/// Loads the BLAS that OFFRAMP_CPU_BLAS names, by default OpenBLAS.
std::unique_ptr<Device> open_cpu_device(int ordinal, DeviceUsage usage);

}  // namespace offramp
