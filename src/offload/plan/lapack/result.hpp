// Converts a device's results to the outputs of the program's LAPACK call.
#pragma once

#include <optional>

#include "base/thread_pool.hpp"
#include "calls/lapack_call.hpp"

namespace offramp {

struct LapackResult {
  /// The call as it was computed, from `get_device_call`.
  LapackCall computed;

  /// The program's call, with each output where the result is now.
  LapackCall outputs;

  std::int64_t found_count = 0;  ///< eigenvalues or singular values returned to the program
  std::int64_t computed_count = 0;
  bool has_finite_matrices = false;  ///< true if the device has checked that

  /// Returns the part of `array` that `commit_result` writes.
  Shape get_written_shape(Argument array) const;
};

/// Reads only the vectors of `computed`, so its matrices may still be on a device. Returns nullopt
/// if an eigenvalue is so close to `vl` or `vu` that the host could find it on the other side.
std::optional<LapackResult> read_result(const LapackCall& call, const LapackCall& computed);

/// Does the part of a composed call that is left to the host, in place in `result.outputs`.
void complete_composed_result(const LapackCall& call, const LapackResult& result);

/// Writes what is not yet in the arrays of `call`, only where LAPACK would write.
void commit_result(ThreadPool& thread_pool, const LapackResult& result,
                   const LapackCall& call) noexcept;

}  // namespace offramp
