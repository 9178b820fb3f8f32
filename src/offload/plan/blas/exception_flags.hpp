// Infers a result's floating-point exception flags, because a GPU does not record them.
#pragma once

#include <optional>

#include "base/thread_pool.hpp"
#include "calls/blas_call.hpp"
#include "offload/plan/host_matrix.hpp"

namespace offramp {

class ExceptionFlags {
 public:
  ExceptionFlags(const BlasCall& call, ThreadPool& thread_pool)
      : call_{call}, thread_pool_{thread_pool} {}

  /// Returns FE_OVERFLOW and FE_INVALID for the tile `result`, which is about to replace
  /// `old_output`. Returns nullopt if only running the host routine can determine them.
  std::optional<int> infer_flags(const HostMatrix& result, const Matrix& old_output);

 private:
  const BlasCall& call_;
  ThreadPool& thread_pool_;
  std::optional<MatrixStatistics> factor_statistics_;  // of A and B together, computed lazily
  double max_term_ = 0;
};

}  // namespace offramp
