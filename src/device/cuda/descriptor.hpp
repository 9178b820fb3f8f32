// The registry entry of the cuda backend.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/text.hpp"
#include "device/backend.hpp"

namespace offramp {
[[gnu::weak]] std::unique_ptr<Device> open_cuda_device(int ordinal, DeviceUsage usage);
}

namespace offramp::cuda {

inline bool has_visible_gpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool is_hidden = visible != nullptr && (*visible == '\0' || *visible == '-');
  // The second path is how a GPU appears under WSL.
  return OFFRAMP_HAS_CUDA && !is_hidden &&
         (::access("/dev/nvidiactl", R_OK | W_OK) == 0 ||
          ::access("/usr/lib/wsl/lib/libcuda.so.1", R_OK) == 0);
}

inline std::string describe_hardware(int ordinal) {
  std::set<std::string> models;
  std::error_code no_driver;
  for (const auto& gpu :
       std::filesystem::directory_iterator{"/proc/driver/nvidia/gpus", no_driver}) {
    std::string model;
    std::getline(std::ifstream{gpu.path() / "information"}, model);
    models.insert(normalize_text(model));
  }
  if (models.size() == 1) return *models.begin();  // all ranks then share one calibration
  return fmt::format("{} of {} among {}", ordinal, get_environment_value("CUDA_VISIBLE_DEVICES"),
                     join_text(models, ";"));
}

inline constexpr std::array efficiencies{
    EfficiencyTable{
#include "efficiencies/cuda.inc"
    },
};

inline constexpr Backend backend{.name = "cuda",
                                 .is_surveyed = true,
                                 .latencies = {80e-6, 0.8},
                                 .nominal_link_bytes = 25e9,
                                 .efficiencies = efficiencies,
                                 .lapack_advice = "install cuSOLVER",
                                 .fft_advice = "install cuFFT",
                                 .is_present = has_visible_gpu,
                                 .describe_hardware = describe_hardware,
                                 .open_device = open_cuda_device};

}  // namespace offramp::cuda
