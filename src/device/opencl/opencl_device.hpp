// Runs commands on any OpenCL device, through the ICD loader, CLBlast and VkFFT.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "device/device.hpp"

namespace offramp {

/// GPUs and accelerators are numbered before CPUs. Throws `unavailable` if there is no loader or no
/// such device. The device runs only kernels from `find_opencl_kernel`.
std::unique_ptr<Device> open_opencl_device(int ordinal, DeviceUsage usage);

/// Returns kernel `name` of the OpenCL C file `path`. It is never destroyed, and has no `on_cpu`.
/// An `IndexRange` precedes its declared parameters.
const offramp_kernel& find_opencl_kernel(const std::string& path, const std::string& name);

struct IndexRange {
  std::size_t dimensions = 1;
  std::array<std::size_t, 3> sizes{1, 1, 1};
};

}  // namespace offramp
