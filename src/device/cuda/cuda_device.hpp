// Runs commands on an NVIDIA GPU, through the driver API and cuBLAS.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace offramp {

struct GpuProperties {
  DeviceInfo info;
  std::string pci_address;
};

/// Lists the visible GPUs by ordinal, without opening any. Throws `unavailable` without a driver.
std::vector<GpuProperties> list_cuda_devices();

/// Throws `unavailable` if there is no driver or no such GPU.
std::unique_ptr<Device> open_cuda_device(int ordinal, DeviceUsage usage);

}  // namespace offramp
