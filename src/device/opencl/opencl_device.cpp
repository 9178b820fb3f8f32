#include "device/opencl/opencl_device.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "device/opencl/clblast.hpp"
#include "device/opencl/queue.hpp"
#include "device/opencl/source_kernel.hpp"
#include "device/shared_buffer.hpp"

namespace offramp::opencl {
namespace {

class OpenclDevice final : public Device {
 public:
  OpenclDevice(int ordinal, DeviceUsage usage) : processor_{Processor::get_by_ordinal(ordinal)} {
    if (usage == DeviceUsage::math) load_clblast();
  }

  DeviceInfo get_info() const override { return processor_.get_info(); }

  // OpenCL does not report other processes' usage, which shows only when an allocation fails.
  MemoryInfo query_memory() override {
    const std::uint64_t total = processor_.query_property<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE);
    const std::uint64_t available_bytes =
        subtract_saturating(total, allocator_.get_allocated_bytes());
    return {total, get_info().uses_host_memory
                       ? std::min(available_bytes, read_host_memory().available_bytes)
                       : available_bytes};
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace space) override {
    if (space == MemorySpace::host) return std::make_unique<SharedBuffer>(bytes);
    return allocator_.allocate(bytes);
  }

  std::optional<std::uint64_t> prepare(const Command& launch) override try {
    if (const auto* transform = std::get_if<FftCommand>(&launch)) {
      return fft_executor_.get_workspace_bytes(*transform);
    }
    const auto* call = std::get_if<BlasCall>(&launch);
    if (call == nullptr || !get_info().can_run(call->routine)) return std::nullopt;
    load_clblast();
    return 0;
  } catch (const Error& error) {
    if (error.get_code() == ErrorCode::unavailable) return std::nullopt;
    throw;
  }

  const void* resolve_code(const void* code) override {
    static_cast<const SourceKernel*>(static_cast<const offramp_kernel*>(code))
        ->create_instance(processor_);
    return code;
  }

  std::unique_ptr<Queue> create_queue() override {
    return create_device_queue(allocator_, fft_executor_);
  }

 private:
  Processor& processor_;
  BufferAllocator allocator_{processor_};
  FftExecutor fft_executor_{allocator_};
};

}  // namespace
}  // namespace offramp::opencl

std::unique_ptr<offramp::Device> offramp::open_opencl_device(int ordinal, DeviceUsage usage) {
  opencl::fork_guard.record_use();
  return std::make_unique<opencl::OpenclDevice>(ordinal, usage);
}
