#include "device/opencl/processor.hpp"

#include <CL/cl_ext.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/device_name.hpp"
#include "device/host_library.hpp"

namespace offramp::opencl {
namespace {

/// CLBlast's kernels index a buffer with an int, and the smallest element has 4 bytes.
constexpr std::uint64_t max_indexable_bytes = 8 * GiB;

bool is_cpu(cl_device_id id) {
  return (query_info<cl_device_type>(get_cl().clGetDeviceInfo, id, CL_DEVICE_TYPE) &
          CL_DEVICE_TYPE_CPU) != 0;
}

// A platform that fails or has no device adds nothing.
std::vector<cl_device_id> list_devices() {
  constexpr cl_uint max_count = 64;
  std::array<cl_platform_id, max_count> platforms{};
  cl_uint platform_count = 0;
  if (get_cl().clGetPlatformIDs(max_count, platforms.data(), &platform_count) != CL_SUCCESS)
    return {};
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : std::span{platforms}.first(std::min(platform_count, max_count))) {
    std::array<cl_device_id, max_count> platform_devices{};
    cl_uint count = 0;
    if (get_cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, max_count, platform_devices.data(),
                                &count) == CL_SUCCESS) {
      devices.insert(devices.end(), platform_devices.begin(),
                     platform_devices.begin() + std::min(count, max_count));
    }
  }
  std::ranges::stable_partition(devices, [](cl_device_id id) { return !is_cpu(id); });
  return devices;
}

// Uses the cuda backend's format, so that a GPU that both backends list has one identity.
std::string get_identity(cl_device_id id, int ordinal) {
  using Uuid = std::array<cl_uchar, CL_UUID_SIZE_KHR>;
  const auto uuid = query_info<Uuid>(get_cl().clGetDeviceInfo, id, CL_DEVICE_UUID_KHR);
  if (uuid == Uuid{} || is_cpu(id)) return fmt::format("opencl:{}", ordinal);
  std::string identity = "GPU-";
  for (const unsigned char byte : uuid) identity += fmt::format("{:02x}", byte);
  return identity;
}

}  // namespace

int Processor::get_count() { return static_cast<int>(list_devices().size()); }

Processor& Processor::get_by_ordinal(int ordinal) {
  static std::mutex mutex;
  static auto& processors = *new std::map<int, std::unique_ptr<Processor>>;
  const std::lock_guard lock{mutex};
  std::unique_ptr<Processor>& processor = processors[ordinal];
  if (processor) return *processor;
  const std::vector<cl_device_id> devices = list_devices();
  if (devices.empty()) {
    fail(ErrorCode::unavailable, "no OpenCL driver reports a device; install your GPU's driver");
  }
  if (ordinal >= std::ssize(devices)) {
    fail(ErrorCode::unavailable, "the OpenCL drivers report {} device{}", devices.size(),
         devices.size() == 1 ? "" : "s");
  }
  processor.reset(new Processor{devices[ordinal], ordinal});
  return *processor;
}

Processor::Processor(cl_device_id id, int ordinal) : id_{id} {
  cl_int status = CL_SUCCESS;
  const std::array<cl_context_properties, 3> context_properties{
      CL_CONTEXT_PLATFORM, query_property<cl_context_properties>(CL_DEVICE_PLATFORM), 0};
  context_ =
      get_cl().clCreateContext(context_properties.data(), 1, &id_, nullptr, nullptr, &status);
  check_status(status, "open the device");

  const bool has_doubles = query_property<cl_device_fp_config>(CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
  // Buffers are padded to 16 bytes, and a driver's limit need not be a multiple of that.
  const std::uint64_t max_allocation_bytes =
      query_property<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE) / 16 * 16;
  // OpenCL reports no lane count, FP64 ratio or link, so a GPU gets conservative values: 16
  // lanes for each compute unit unless the vendor is AMD or NVIDIA, FP64 at 1/32, and PCIe 3.
  const auto unit_count = query_property<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS);
  const auto vendor = query_property<cl_uint>(CL_DEVICE_VENDOR_ID);
  const double lane_count = vendor == 0x1002 || vendor == 0x10de ? 64 : 16;
  const double fp32_flops =
      2e6 * lane_count * unit_count * query_property<cl_uint>(CL_DEVICE_MAX_CLOCK_FREQUENCY);
  HardwareRates hardware = is_cpu(id) ? get_cpu_rates(static_cast<int>(unit_count))
                                      : HardwareRates{0, 0, 0, fp32_flops, fp32_flops / 32, 12e9};
  hardware.backend_index = DeviceName::parse("opencl").backend_index;
  info_ = {.description{fmt::format("{} (OpenCL{})",
                                    query_string(get_cl().clGetDeviceInfo, id, CL_DEVICE_NAME),
                                    has_doubles ? "" : ", no FP64")},
           .uses_host_memory =
               is_cpu(id) || query_property<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE,
           .identity{get_identity(id, ordinal)},
           .has_doubles = has_doubles,
           .has_level2 = false,
           .compiles_kernels = true,
           .compiles_for_host = is_cpu(id),
           .packs_operands = true,
           .max_buffer_bytes = std::min(max_allocation_bytes, max_indexable_bytes),
           .kernel_format = KernelFormat::opencl_c,
           .hardware = hardware};
}

Owned<cl_command_queue> Processor::create_queue() const {
  return create_handle("create a queue", get_cl().clCreateCommandQueue, context_, id_, 0);
}

Owned<cl_mem> Processor::create_memory(std::uint64_t bytes) const {
  return create_handle("allocate " + format_bytes(bytes), get_cl().clCreateBuffer, context_,
                       CL_MEM_READ_WRITE, bytes, nullptr);
}

cl_program Processor::get_or_build_program(const std::string& source, const std::string& options) {
  const std::lock_guard lock{programs_mutex_};
  Owned<cl_program>& cached_program = programs_[{options, source}];
  if (cached_program) return cached_program.get();
  const char* text = source.c_str();
  auto new_program = create_handle("create a program", get_cl().clCreateProgramWithSource, context_,
                                   1, &text, nullptr);
  const cl_int status =
      get_cl().clBuildProgram(new_program.get(), 1, &id_, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail(
        ErrorCode::bad_argument, "OpenCL compilation failed: {}",
        query_string(get_cl().clGetProgramBuildInfo, new_program.get(), id_, CL_PROGRAM_BUILD_LOG));
  }
  check_status(status, "compile");
  cached_program = std::move(new_program);
  return cached_program.get();
}

}  // namespace offramp::opencl
