#include "device/cuda/cuda_device.hpp"

#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/cuda/queue.hpp"
#include "device/fork_guard.hpp"
#include "device/shared_buffer.hpp"

namespace offramp::cuda {
namespace {

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(const Gpu& gpu, std::uint64_t bytes) : gpu_{gpu} {
    const auto driver = gpu_.make_current();
    CUdeviceptr address = 0;
    driver->check(driver->cuMemAlloc(&address, bytes), "allocate " + format_bytes(bytes));
    set_handle(address, bytes, address);
  }
  ~DeviceBuffer() override { gpu_.make_current()->cuMemFree(at(0).get_address()); }

 private:
  const Gpu& gpu_;
};

class PinnedBuffer final : public SharedBuffer {
 public:
  PinnedBuffer(const Gpu& gpu, std::uint64_t bytes) : SharedBuffer{bytes}, gpu_{gpu} {
    const auto driver = gpu_.make_current();
    driver->check(
        driver->cuMemHostRegister(get_host_pointer(), bytes, CU_MEMHOSTREGISTER_DEVICEMAP),
        "pin " + format_bytes(bytes));
    CUdeviceptr address = 0;
    driver->cuMemHostGetDevicePointer(&address, get_host_pointer(), 0);
    set_handle(at(0).buffer, bytes, address);
  }
  ~PinnedBuffer() override { gpu_.make_current()->cuMemHostUnregister(get_host_pointer()); }

 private:
  const Gpu& gpu_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, DeviceUsage usage)
      : gpu_{ordinal, usage},
        info_{gpu_.get_driver().query_properties(ordinal).info},
        libraries_{gpu_} {
    info_.orders_queues = true;
    if (usage == DeviceUsage::math) libraries_.get_cublas();
  }

  DeviceInfo get_info() const override { return info_; }

  MemoryInfo query_memory() override {
    const auto driver = gpu_.make_current();
    MemoryInfo memory;
    driver->check(driver->cuMemGetInfo(&memory.available, &memory.total),
                  "query the GPU's free memory");
    return memory;
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace space) override {
    if (space == MemorySpace::host) return std::make_unique<PinnedBuffer>(gpu_, bytes);
    return std::make_unique<DeviceBuffer>(gpu_, bytes);
  }

  std::optional<std::uint64_t> prepare(const Command& launch) override try {
    const auto driver = gpu_.make_current();
    if (const auto* transform = std::get_if<FftCommand>(&launch)) {
      return libraries_.get_cufft().get_workspace_bytes(*transform);
    }
    const auto* call = std::get_if<LapackCall>(&launch);
    libraries_.get_cublas();
    if (call == nullptr) return 0;
    if (!Cusolver::supports(*call)) return std::nullopt;
    const std::lock_guard lock{query_mutex_};
    if (!query_solver_)
      query_solver_.emplace(gpu_.get_driver(), libraries_.get_cusolver(), nullptr, nullptr);
    return query_solver_->query_workspace_bytes(*call);
  } catch (const Error& error) {
    if (error.get_code() == ErrorCode::unavailable) return std::nullopt;  // an optional library
    throw;
  }

  const void* resolve_code(const void* code) override { return code; }

  std::unique_ptr<Queue> create_queue() override {
    return create_device_queue(gpu_, libraries_, stream_pool_);
  }

 private:
  Gpu gpu_;
  DeviceInfo info_;
  Libraries libraries_;
  StreamPool stream_pool_;
  std::mutex query_mutex_;
  std::optional<Cusolver> query_solver_;
};

}  // namespace
}  // namespace offramp::cuda

std::vector<offramp::GpuProperties> offramp::list_cuda_devices() {
  const cuda::Driver driver;
  std::vector<GpuProperties> gpus(driver.get_gpu_count());
  for (int ordinal = 0; GpuProperties& gpu : gpus) gpu = driver.query_properties(ordinal++);
  return gpus;
}

std::unique_ptr<offramp::Device> offramp::open_cuda_device(int ordinal, DeviceUsage usage) {
  static constinit ForkGuard guard{"CUDA"};
  guard.record_use();
  return std::make_unique<cuda::CudaDevice>(ordinal, usage);
}
