// Runs gemm on CLBlast, loaded at run time.
#pragma once

#include "device/opencl/buffer_allocator.hpp"

namespace offramp::opencl {

/// Throws `unavailable` if it is not installed.
const SharedLibrary& load_clblast();

/// Serves one queue.
///
/// CLBlast makes padded copies of large operands. By default it allocates them for all queued
/// products at once, each in one buffer of unbounded size. Here they share a workspace.
class GemmExecutor {
 public:
  GemmExecutor(BufferAllocator& allocator, CommandQueue& queue)
      : allocator_{allocator}, queue_{queue} {}

  /// Uses the workspace of `call` for all later products.
  void set_workspace(const BlasCall& call);

  /// Requires m, n, k > 0. The first call in each precision compiles kernels.
  void enqueue(const BlasCall& gemm);

 private:
  template <class Number, class Function>
  void call_gemm(char letter, const BlasCall& gemm);

  /// Returns null if `bytes` is 0.
  cl_mem get_temp_buffer(std::uint64_t bytes);
  std::uint64_t get_fallback_bytes() const;

  BufferAllocator& allocator_;
  CommandQueue& queue_;
  Location workspace_;
  std::uint64_t workspace_bytes_ = 0;
  std::unique_ptr<Buffer> fallback_buffer_;
};

}  // namespace offramp::opencl
