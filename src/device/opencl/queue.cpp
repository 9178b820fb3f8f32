#include "device/opencl/queue.hpp"

#include <array>

#include "base/error.hpp"
#include "calls/symbol_mangling.hpp"
#include "device/opencl/level3.hpp"
#include "device/opencl/source_kernel.hpp"

namespace offramp::opencl {
namespace {

class OpenclQueue final : public Queue {
 public:
  OpenclQueue(BufferAllocator& allocator, FftExecutor& fft_executor)
      : allocator_{allocator}, fft_executor_{fft_executor} {}

  SequenceNumber submit(const Command& command) override {
    std::visit([&](const auto& alternative) { enqueue(alternative); }, command);
    return queue_.flush();
  }

  SequenceNumber launch(const KernelCall& call) override {
    static_cast<const SourceKernel*>(call.kernel)->enqueue(allocator_, queue_, call.arguments);
    return queue_.flush();
  }

  bool wait(SequenceNumber sequence_number, Duration timeout) override {
    return queue_.wait(sequence_number, timeout);
  }

 private:
  void enqueue(const BlasCall& call) {
    if (!allocator_.get_processor().get_info().can_run(call.routine)) {
      fail(ErrorCode::unsupported, "the device has no FP64");
    }
    level3_.enqueue(call);
  }

  void enqueue(const FftCommand& transform) { fft_executor_.enqueue(queue_, transform); }

  static void enqueue(const LapackCall& call) {
    fail(ErrorCode::unsupported, "an OpenCL device does not support {}",
         SymbolName{call.routine}.view());
  }

  void enqueue(const Copy& copy) {
    const BufferRef device = allocator_.resolve_address(copy.device.get_address());
    const bool is_dense = copy.line_count == 1 || (copy.host_pitch == copy.line_bytes &&
                                                   copy.device_pitch == copy.line_bytes);
    if (is_dense) return copy_contiguous(copy, device, copy.line_bytes * copy.line_count);
    // OpenCL rejects a rectangular copy within one buffer if the pitches differ.
    if (copy.direction == Direction::device_to_device && copy.host_pitch != copy.device_pitch &&
        allocator_.resolve_address(copy.host.get_address()).memory == device.memory) {
      for (std::uint64_t line = 0; line < copy.line_count; ++line) {
        enqueue(Copy::make_contiguous(copy.direction, copy.host.offset_by(line * copy.host_pitch),
                                      copy.device.offset_by(line * copy.device_pitch),
                                      copy.line_bytes));
      }
      return;
    }
    copy_strided(copy, device);
  }

  void copy_contiguous(const Copy& copy, BufferRef device, std::uint64_t bytes) {
    if (copy.direction == Direction::device_to_device) {
      const BufferRef source = allocator_.resolve_address(copy.host.get_address());
      return queue_.enqueue("copy", get_cl().clEnqueueCopyBuffer, source.memory, device.memory,
                            source.offset, device.offset, bytes);
    }
    const auto enqueue_transfer = [&](auto function) {
      queue_.enqueue("copy", function, device.memory, CL_FALSE, device.offset, bytes,
                     copy.host.get_pointer());
    };
    copy.direction == Direction::upload ? enqueue_transfer(get_cl().clEnqueueWriteBuffer)
                                        : enqueue_transfer(get_cl().clEnqueueReadBuffer);
  }

  void copy_strided(const Copy& copy, BufferRef device) {
    using Triple = std::array<std::size_t, 3>;
    const auto get_origin = [](std::uint64_t offset, std::uint64_t pitch) {
      return Triple{offset % pitch, offset / pitch, 0};
    };
    const Triple region{copy.line_bytes, copy.line_count, 1};
    const Triple device_origin = get_origin(device.offset, copy.device_pitch);
    if (copy.direction == Direction::device_to_device) {
      const BufferRef source = allocator_.resolve_address(copy.host.get_address());
      return queue_.enqueue("copy", get_cl().clEnqueueCopyBufferRect, source.memory, device.memory,
                            get_origin(source.offset, copy.host_pitch).data(), device_origin.data(),
                            region.data(), copy.host_pitch, 0, copy.device_pitch, 0);
    }
    const auto enqueue_transfer = [&](auto function) {
      queue_.enqueue("copy", function, device.memory, CL_FALSE, device_origin.data(),
                     Triple{}.data(), region.data(), copy.device_pitch, 0, copy.host_pitch, 0,
                     copy.host.get_pointer());
    };
    copy.direction == Direction::upload ? enqueue_transfer(get_cl().clEnqueueWriteBufferRect)
                                        : enqueue_transfer(get_cl().clEnqueueReadBufferRect);
  }

  BufferAllocator& allocator_;
  FftExecutor& fft_executor_;
  CommandQueue queue_{allocator_.get_processor()};
  Level3Executor level3_{allocator_, queue_};
};

}  // namespace

std::unique_ptr<Queue> create_device_queue(BufferAllocator& allocator, FftExecutor& fft_executor) {
  return std::make_unique<OpenclQueue>(allocator, fft_executor);
}

}  // namespace offramp::opencl
