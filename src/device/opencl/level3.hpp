// Implements level-3 BLAS with CLBlast's gemm, and Offramp's kernels for the diagonal blocks.
//
// CLBlast's other routines are unsuitable. Its trsm multiplies by inverted blocks, which is less
// accurate than substitution, and rewrites the part of the buffer before its matrix, which other
// queues may be using. Each routine is also a separate program that takes seconds to compile.
#pragma once

#include "device/opencl/clblast.hpp"

namespace offramp::opencl {

/// Serves one queue.
class Level3Executor {
 public:
  Level3Executor(BufferAllocator& allocator, CommandQueue& queue)
      : allocator_{allocator}, queue_{queue} {}

  void enqueue(const BlasCall& call);

 private:
  void enqueue_symmetric(const BlasCall& call);
  void enqueue_rank_update(const BlasCall& call);
  void enqueue_triangular(const BlasCall& call);
  void enqueue_small_triangular(const BlasCall& call);

  /// C = beta C + sum, on the part of C that `call` writes.
  void enqueue_merge(const BlasCall& call, std::optional<Location> sum);

  /// Returns scratch memory for a dense block of `order`, valid until the next call.
  Matrix get_scratch(std::int64_t order);

  BufferAllocator& allocator_;
  CommandQueue& queue_;
  GemmExecutor gemm_{allocator_, queue_};
  std::unique_ptr<Buffer> scratch_;
};

}  // namespace offramp::opencl
