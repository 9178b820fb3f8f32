// The registry entry of the opencl backend.
#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/text.hpp"
#include "device/backend.hpp"

namespace offramp {
[[gnu::weak]] std::unique_ptr<Device> open_opencl_device(int ordinal, DeviceUsage usage);
}

namespace offramp::opencl {

/// Names the drivers, the GPUs' PCI ids, and the variables that select among them.
inline std::string describe_hardware(int ordinal) {
  std::set<std::string> names;
  std::error_code absent;
  for (const auto& driver : std::filesystem::directory_iterator{"/etc/OpenCL/vendors", absent}) {
    names.insert(driver.path().filename());
  }
  for (const auto& card : std::filesystem::directory_iterator{"/sys/class/drm", absent}) {
    std::string model;
    if (std::ifstream{card.path() / "device/device"} >> model) names.insert(model);
  }
  for (const char* name : {"OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "POCL_DEVICES", "RUSTICL_ENABLE",
                           "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"}) {
    names.insert(fmt::format("{}={}", name, get_environment_value(name)));
  }
  return fmt::format("{} among {}", ordinal, join_text(names, ";"));
}

inline constexpr std::array efficiencies{
    EfficiencyTable{
#include "efficiencies/clblast.inc"
    },
};

inline constexpr Backend backend{
    .name = "opencl",
    .latencies = {200e-6, 0.3, 3},
    .nominal_link_bytes = 12e9,
    .efficiencies = efficiencies,
    .lapack_advice = "only LU, Cholesky and their solves are offloaded, in blocks",
    .fft_advice = "install VkFFT (libvkfft-dev) and rebuild Offramp",
    .describe_hardware = describe_hardware,
    .open_device = open_opencl_device};

}  // namespace offramp::opencl
