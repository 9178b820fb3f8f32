#include "device/opencl/buffer_allocator.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp::opencl {

class BufferAllocator::TrackedBuffer final : public Buffer {
 public:
  TrackedBuffer(BufferAllocator& owner, Owned<cl_mem> memory, std::uint64_t bytes)
      : owner_{owner}, memory_{std::move(memory)} {
    const std::lock_guard lock{owner_.mutex_};
    set_handle(owner_.next_address_, bytes, owner_.next_address_);
    owner_.buffers_[get_address()] = this;
    owner_.next_address_ += round_up(bytes + 1, 4 * KiB);
    owner_.allocated_bytes_ += bytes;
  }
  ~TrackedBuffer() override {
    const std::lock_guard lock{owner_.mutex_};
    owner_.buffers_.erase(get_address());
    owner_.allocated_bytes_ -= size();
  }

  cl_mem get_memory() const { return memory_.get(); }

 private:
  BufferAllocator& owner_;
  Owned<cl_mem> memory_;
};

std::unique_ptr<Buffer> BufferAllocator::allocate(std::uint64_t bytes) {
  if (const std::uint64_t max_bytes = processor_.get_info().max_buffer_bytes; bytes > max_bytes) {
    fail(ErrorCode::out_of_memory, "cannot allocate {}: one buffer of this device holds at most {}",
         format_bytes(bytes), format_bytes(max_bytes));
  }
  const cl_uint4 zeros{};
  const auto padded_bytes = round_up<std::uint64_t>(bytes, sizeof zeros);
  Owned<cl_mem> memory = processor_.create_memory(padded_bytes);
  // Drivers allocate lazily, so fill the buffer to detect an allocation failure now.
  cl_event event = nullptr;
  cl_int status = get_cl().clEnqueueFillBuffer(fill_queue_.get(), memory.get(), &zeros,
                                               sizeof zeros, 0, padded_bytes, 0, nullptr, &event);
  const Owned<cl_event> fill_event{event};
  if (status == CL_SUCCESS) status = get_cl().clWaitForEvents(1, &event);
  const bool is_out_of_memory =
      status == CL_OUT_OF_RESOURCES || status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
  check_status(is_out_of_memory ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status,
               "allocate " + format_bytes(bytes));
  return std::make_unique<TrackedBuffer>(*this, std::move(memory), bytes);
}

BufferRef BufferAllocator::resolve_address(std::uint64_t address) const {
  const std::lock_guard lock{mutex_};
  if (const auto next = buffers_.upper_bound(address); next != buffers_.begin()) {
    const auto [start, buffer] = *std::prev(next);
    if (address - start < buffer->size()) return {buffer->get_memory(), address - start};
  }
  fail(ErrorCode::bad_argument, "address {:#x} is not in the device's memory", address);
}

std::uint64_t BufferAllocator::get_allocated_bytes() const {
  const std::lock_guard lock{mutex_};
  return allocated_bytes_;
}

SubBuffer::SubBuffer(const BufferAllocator& allocator, CommandQueue& queue, std::uint64_t address,
                     std::uint64_t bytes)
    : queue_{queue}, source_{allocator.resolve_address(address)}, bytes_{bytes} {
  const Processor& processor = allocator.get_processor();
  is_copy_ =
      8 * source_.offset % processor.query_property<cl_uint>(CL_DEVICE_MEM_BASE_ADDR_ALIGN) != 0;
  if (is_copy_) {
    memory_ = processor.create_memory(bytes);
    queue.enqueue("align an array", get_cl().clEnqueueCopyBuffer, source_.memory, get(),
                  source_.offset, 0, bytes);
  } else {
    const cl_buffer_region region{source_.offset, bytes};
    memory_ = create_handle("create a sub-buffer", get_cl().clCreateSubBuffer, source_.memory,
                            CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region);
  }
}

void SubBuffer::write_back() const {
  if (!is_copy_) return;
  queue_.enqueue("write back an aligned copy", get_cl().clEnqueueCopyBuffer, get(), source_.memory,
                 0, source_.offset, bytes_);
}

}  // namespace offramp::opencl
