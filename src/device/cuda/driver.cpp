#include "device/cuda/driver.hpp"

#include <array>
#include <fstream>
#include <vector>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "device/cuda/toolkit_search.hpp"
#include "device/device_name.hpp"
#include "device/install_command.hpp"

namespace offramp::cuda {
namespace {

/// CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which the first headers and drivers of CUDA 12 lack.
constexpr auto mps_enabled_attribute = static_cast<CUdevice_attribute>(133);

SharedLibrary load_driver() {
  try {
    return SharedLibrary{{"libcuda.so.1"}};
  } catch (const Error&) {
    fail(ErrorCode::unavailable, "no NVIDIA driver is installed");
  }
}

/// Returns the bytes per second that the GPU's PCIe link carries in one direction.
double read_link_rate(std::string_view pci_address) {
  const std::string directory = "/sys/bus/pci/devices/" + normalize_text(pci_address);
  double gigatransfers = 0;
  double lane_count = 0;
  std::ifstream{directory + "/max_link_speed"} >> gigatransfers;
  std::ifstream{directory + "/current_link_width"} >> lane_count;
  // If sysfs lacks these values, as in a sandbox, assume PCIe 4 with 16 lanes.
  const double gigabits = gigatransfers * lane_count > 0 ? gigatransfers * lane_count : 16 * 16;
  return 0.8 * gigabits * 1e9 / 8;  // 20% protocol overhead
}

HardwareRates read_hardware_rates(const Driver& driver, CUdevice device) {
  const auto read_attribute = [&](CUdevice_attribute attribute) {
    int value = 0;
    driver.check(driver.cuDeviceGetAttribute(&value, attribute, device),
                 "read the GPU's properties");
    return value;
  };
  const int capability = (10 * read_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
                         read_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const int fp32_lanes = capability == 60 || (capability >= 70 && capability <= 80) ? 64 : 128;
  const double fp32_flops = 2e3 * fp32_lanes * read_attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) *
                            read_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  // On A100 and H100, FP64 tensor cores match the FP32 rate.
  const int fp64_ratio =
      capability == 80 || capability == 90
          ? 1
          : read_attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO);
  return {.backend_index = DeviceName::parse("cuda").backend_index,
          .fp32_flops = fp32_flops,
          .fp64_flops = fp32_flops / std::max(fp64_ratio, 1)};
}

}  // namespace

Driver::Driver() : library{load_driver()} {
  try {
    check(cuInit(0), "start the NVIDIA driver");
  } catch (const Error& error) {
    throw Error{ErrorCode::unavailable, error.what()};
  }
}

void Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::device_lost,
       "cannot {}: {} (CUDA error {})", action, text != nullptr ? text : "unknown error",
       static_cast<int>(result));
}

SharedLibrary Driver::load_toolkit_library(std::string_view name, int version_offset) const {
  constexpr int min_toolkit_version = 12;
  int version = 0;
  check(cuDriverGetVersion(&version), "read the driver's version");
  if (version / 1000 < min_toolkit_version) {
    fail(ErrorCode::unavailable,
         "the NVIDIA driver supports CUDA {}, and Offramp needs {} or newer", version / 1000,
         min_toolkit_version);
  }
  std::vector<int> versions;
  for (int major = version / 1000; major >= min_toolkit_version; --major)
    versions.push_back(major - version_offset);
  try {
    return SharedLibrary{list_library_paths(name, versions)};
  } catch (const Error& error) {
    fail(ErrorCode::unavailable, "{}; set CUDA_HOME, or run: {}", error.what(),
         format_cuda_install_command());
  }
}

void Driver::throw_handle_error(std::string_view library_name, int status) const {
  std::size_t available = 0;
  std::size_t total = 0;
  check(cuMemGetInfo(&available, &total), fmt::format("start {}", library_name));
  fail(ErrorCode::out_of_memory, "cannot start {} (status {}), with {} of GPU memory free",
       library_name, status, format_bytes(available));
}

int Driver::get_gpu_count() const {
  int count = 0;
  check(cuDeviceGetCount(&count), "count GPUs");
  return count;
}

GpuProperties Driver::query_properties(int ordinal) const {
  CUdevice device = 0;
  std::array<char, 128> name{};
  std::array<char, 32> pci_address{};
  CUuuid uuid{};
  int integrated = 0;
  constexpr std::string_view action = "read the GPU's properties";
  check(cuDeviceGet(&device, ordinal), action);
  check(cuDeviceGetName(name.data(), name.size(), device), action);
  check(cuDeviceGetUuid_v2(&uuid, device), action);
  check(cuDeviceGetAttribute(&integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, device), action);
  cuDeviceGetPCIBusId(pci_address.data(), pci_address.size(),
                      device);  // an integrated GPU may have none
  std::string identity = "GPU-";
  for (const unsigned char byte : uuid.bytes) identity += fmt::format("{:02x}", byte);
  HardwareRates hardware = read_hardware_rates(*this, device);
  if (integrated == 0) hardware.link_bytes = read_link_rate(pci_address.data());
  return {{.description{name.data()},
           .uses_host_memory = integrated != 0,
           .identity{identity},
           .kernel_format = KernelFormat::cuda,
           .hardware = hardware},
          pci_address.data()};
}

Gpu::Gpu(int ordinal, DeviceUsage usage) {
  const int count = driver_.get_gpu_count();
  if (ordinal >= count) {
    fail(ErrorCode::unavailable, "the driver reports {} GPU{}; see CUDA_VISIBLE_DEVICES", count,
         count == 1 ? "" : "s");
  }
  driver_.check(driver_.cuDeviceGet(&device_, ordinal), "find the GPU");
  int compute_mode = CU_COMPUTEMODE_DEFAULT;
  int has_mps = 0;
  driver_.cuDeviceGetAttribute(&compute_mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device_);
  driver_.cuDeviceGetAttribute(&has_mps, mps_enabled_attribute, device_);
  const bool is_exclusive = compute_mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS && has_mps == 0;
  if (compute_mode == CU_COMPUTEMODE_PROHIBITED)
    fail(ErrorCode::unavailable, "its compute mode is 'prohibited'");
  if (is_exclusive && usage == DeviceUsage::math &&
      !get_environment_value(default_device_variable).empty()) {
    fail(ErrorCode::unavailable,
         "its compute mode is 'exclusive process', and the program may need its only context; if "
         "the program does not use CUDA, add --device cuda");
  }
  const CUresult result = driver_.cuDevicePrimaryCtxRetain(&context_, device_);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY && is_exclusive)
    fail(ErrorCode::unavailable,
         "its compute mode is 'exclusive process', and another process is using it");
  driver_.check(result, "open the GPU");
}

Gpu::~Gpu() { driver_.cuDevicePrimaryCtxRelease(device_); }

// If these calls fail, so does the one that needs the context.
Gpu::ContextGuard::ContextGuard(const Gpu& gpu) noexcept : gpu_{gpu} {
  gpu_.driver_.cuCtxGetCurrent(&previous_);
  if (previous_ != gpu_.context_) gpu_.driver_.cuCtxSetCurrent(gpu_.context_);
}

Gpu::ContextGuard::~ContextGuard() {
  if (previous_ != gpu_.context_) gpu_.driver_.cuCtxSetCurrent(previous_);
}

}  // namespace offramp::cuda
