#include "device/cuda/queue.hpp"

#include <atomic>
#include <offramp/detail/abi.hpp>
#include <thread>

#include "base/error.hpp"

namespace offramp::cuda {
namespace {

class CudaQueue final : public Queue {
 public:
  CudaQueue(const Gpu& gpu, Libraries& libraries, StreamPool& stream_pool)
      : gpu_{gpu},
        libraries_{libraries},
        stream_pool_{stream_pool},
        resources_{stream_pool.acquire_stream(gpu)} {}

  ~CudaQueue() override {
    gpu_.make_current()->cuStreamSynchronize(stream_);
    stream_pool_.release_stream(resources_);
  }

  SequenceNumber submit(const Command& command) override {
    return enqueue_and_record([&] {
      std::visit(
          Overloaded{[&](const Copy& copy) { gpu_.get_driver().check(enqueue_copy(copy), "copy"); },
                     [&](const BlasCall& call) { get_cublas().enqueue(call); },
                     [&](const LapackCall& call) { get_cusolver().enqueue(call); },
                     [&](const FftCommand& fft) { libraries_.get_cufft().enqueue(fft, stream_); }},
          command);
    });
  }

  SequenceNumber launch(const KernelCall& call) override {
    return enqueue_and_record([&] {
      if (const char* error = call.kernel->on_cuda(call.arguments.data(), stream_)) {
        fail(ErrorCode::failed, "kernel '{}' cannot start: {}", call.name, error);
      }
      last_kernel_ = call.name;
    });
  }

  // An event that has been recorded again stands for later work, which only lengthens the wait.
  SequenceNumber enqueue_wait(Queue& other, SequenceNumber sequence_number) override {
    return enqueue_and_record([&] {
      const auto& source = dynamic_cast<const CudaQueue&>(other);
      if (source.completed_ >= sequence_number) return;
      const Driver& driver = gpu_.get_driver();
      driver.check(
          driver.cuStreamWaitEvent(stream_, source.resources_.events[sequence_number % depth], 0),
          "wait for another stream");
    });
  }

  void* get_native_handle() override { return stream_; }
  SequenceNumber record_native_work() override {
    return enqueue_and_record([] {});
  }

  // The driver has no timed wait, so poll, and sleep only after `spin_time`.
  bool wait(SequenceNumber sequence_number, Duration timeout) override {
    if (completed_ >= sequence_number) return true;
    const auto driver = gpu_.make_current();
    for (const auto start = Clock::now(); completed_ < sequence_number;) {
      const CUresult state = driver->cuEventQuery(resources_.events[sequence_number % depth]);
      if (state == CUDA_SUCCESS) {
        for (SequenceNumber current = 0;
             current < sequence_number &&
             !completed_.compare_exchange_weak(current, sequence_number);) {
        }
      } else if (state != CUDA_ERROR_NOT_READY) {
        const char* kernel = last_kernel_;
        driver->check(state, kernel == nullptr
                                 ? "finish work on the GPU"
                                 : fmt::format("finish work up to kernel '{}'", kernel));
      } else if (const Duration elapsed = Clock::now() - start; elapsed >= timeout) {
        return false;
      } else if (elapsed > spin_time) {
        std::this_thread::sleep_for(std::min({elapsed / 64, max_sleep, timeout - elapsed}));
      }
    }
    return true;
  }

 private:
  /// The driver rejects a pitch above CU_DEVICE_ATTRIBUTE_MAX_PITCH, which is an int.
  static constexpr std::uint64_t max_pitch = (2 * GiB) - 1;
  static constexpr Duration spin_time = std::chrono::microseconds{100};
  static constexpr Duration max_sleep = std::chrono::milliseconds{1};

  template <class Work>
  SequenceNumber enqueue_and_record(const Work& enqueue) {
    const SequenceNumber sequence_number = submitted_ + 1;
    const auto driver = gpu_.make_current();
    if (sequence_number > depth)
      wait(sequence_number - depth, infinite_timeout);  // its event is about to be reused
    enqueue();
    CUevent& event = resources_.events[sequence_number % depth];
    if (event == nullptr) {
      driver->check(driver->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
    }
    driver->check(driver->cuEventRecord(event, stream_), "record an event");
    return submitted_ = sequence_number;
  }

  // Handles are created lazily, so copy-only queues have none.
  Cublas& get_cublas() {
    auto& handle = resources_.cublas;
    return handle ? *handle : handle.emplace(gpu_.get_driver(), libraries_.get_cublas(), stream_);
  }
  Cusolver& get_cusolver() {
    auto& handle = resources_.cusolver;
    return handle ? *handle
                  : handle.emplace(gpu_.get_driver(), libraries_.get_cusolver(), &get_cublas(),
                                   stream_);
  }

  CUresult enqueue_copy(const Copy& copy) const {
    const Driver& driver = gpu_.get_driver();
    const bool is_download = copy.direction == Direction::download;
    const bool is_upload = copy.direction == Direction::upload;
    const Location source = is_download ? copy.device : copy.host;
    const Location target = is_download ? copy.host : copy.device;
    if (copy.line_count == 1 ||
        (copy.host_pitch == copy.line_bytes && copy.device_pitch == copy.line_bytes)) {
      const std::uint64_t bytes = copy.line_bytes * copy.line_count;
      if (is_upload)
        return driver.cuMemcpyHtoDAsync(target.get_address(), source.get_pointer(), bytes, stream_);
      return is_download ? driver.cuMemcpyDtoHAsync(target.get_pointer(), source.get_address(),
                                                    bytes, stream_)
                         : driver.cuMemcpyDtoDAsync(target.get_address(), source.get_address(),
                                                    bytes, stream_);
    }
    if (std::max(copy.host_pitch, copy.device_pitch) > max_pitch) return copy_by_line(copy);
    // Source and destination each use only the address field of their memory type.
    const CUDA_MEMCPY2D parameters{
        .srcMemoryType = is_upload ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .srcHost = source.get_pointer(),
        .srcDevice = source.get_address(),
        .srcPitch = is_download ? copy.device_pitch : copy.host_pitch,
        .dstMemoryType = is_download ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .dstHost = target.get_pointer(),
        .dstDevice = target.get_address(),
        .dstPitch = is_download ? copy.host_pitch : copy.device_pitch,
        .WidthInBytes = copy.line_bytes,
        .Height = copy.line_count};
    const CUresult result = driver.cuMemcpy2DAsync(&parameters, stream_);
    // In a device-to-device copy the driver may reject any pitch that it did not choose.
    return result == CUDA_ERROR_INVALID_VALUE && copy.direction == Direction::device_to_device
               ? copy_by_line(copy)
               : result;
  }

  CUresult copy_by_line(const Copy& copy) const {
    CUresult result = CUDA_SUCCESS;
    for (std::uint64_t line = 0; line < copy.line_count && result == CUDA_SUCCESS; ++line) {
      result = enqueue_copy(
          Copy::make_contiguous(copy.direction, copy.host.offset_by(line * copy.host_pitch),
                                copy.device.offset_by(line * copy.device_pitch), copy.line_bytes));
    }
    return result;
  }

  const Gpu& gpu_;
  Libraries& libraries_;
  StreamPool& stream_pool_;
  StreamResources& resources_;
  CUstream stream_ = resources_.stream;
  SequenceNumber submitted_ = 0;
  std::atomic<SequenceNumber> completed_ = 0;
  std::atomic<const char*> last_kernel_ = nullptr;
};

}  // namespace

std::unique_ptr<Queue> create_device_queue(const Gpu& gpu, Libraries& libraries,
                                           StreamPool& stream_pool) {
  return std::make_unique<CudaQueue>(gpu, libraries, stream_pool);
}

}  // namespace offramp::cuda
