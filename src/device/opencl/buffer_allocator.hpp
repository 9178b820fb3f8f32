// Allocates OpenCL buffers, giving each a synthetic address that is never a valid pointer.
#pragma once

#include <map>
#include <mutex>

#include "device/opencl/command_queue.hpp"

namespace offramp::opencl {

struct BufferRef {
  cl_mem memory;
  std::uint64_t offset;
};

/// Must outlive its buffers.
class BufferAllocator {
 public:
  explicit BufferAllocator(Processor& processor) : processor_{processor} {}

  Processor& get_processor() const { return processor_; }

  /// Throws `out_of_memory`.
  std::unique_ptr<Buffer> allocate(std::uint64_t bytes);

  /// Throws `bad_argument` unless `address` is inside an allocated buffer.
  BufferRef resolve_address(std::uint64_t address) const;

  std::uint64_t get_allocated_bytes() const;

 private:
  class TrackedBuffer;

  Processor& processor_;
  Owned<cl_command_queue> fill_queue_ = processor_.create_queue();
  mutable std::mutex mutex_;
  std::map<std::uint64_t, const TrackedBuffer*> buffers_;
  std::uint64_t next_address_ = std::uint64_t{1} << 62;
  std::uint64_t allocated_bytes_ = 0;
};

/// A buffer range as its own memory object, for a kernel that takes no offset. If the offset is too
/// misaligned for a sub-buffer, it is a copy.
class SubBuffer {
 public:
  SubBuffer(const BufferAllocator& allocator, CommandQueue& queue, std::uint64_t address,
            std::uint64_t bytes);

  cl_mem get() const { return memory_.get(); }

  /// Call after enqueuing the commands that write to the sub-buffer.
  void write_back() const;

 private:
  CommandQueue& queue_;
  BufferRef source_;
  std::uint64_t bytes_;
  bool is_copy_;
  Owned<cl_mem> memory_;
};

}  // namespace offramp::opencl
