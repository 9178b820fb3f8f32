// Checks whether a LAPACK call's inputs can be offloaded, and with which algorithms.
#pragma once

#include "base/thread_pool.hpp"
#include "calls/lapack_call.hpp"

namespace offramp {

struct InputCheckResult {
  /// Inf, NaN, a zero pivot, a pivot index out of range, or values that LAPACK would rescale. Only
  /// the host routine handles these as the program expects.
  bool is_unusual = false;

  /// The matrix is graded, banded, triangular or nearly decoupled, so its tiny values or vector
  /// components depend on the algorithm. Otherwise they are rounding noise in every algorithm.
  bool needs_named_algorithm = false;

  double norm_of_a = 0;  ///< Frobenius; only for a spectral call
  double norm_of_b = 0;  ///< of a generalized eigenproblem
};

/// About the fourth root of epsilon. An element that is smaller by this factor counts as
/// negligible: a substitute could lose over a quarter of the digits of what depends on it.
constexpr double get_negligible_ratio(Precision precision) {
  return is_double(precision) ? 0x1p-12 : 0x1p-7;
}

InputCheckResult check_input(ThreadPool& thread_pool, const LapackCall& call);

/// A call whose input is checked at most once, however many plans are tried.
struct LapackInput {
  const InputCheckResult& check(ThreadPool& thread_pool) {
    return result ? *result : result.emplace(check_input(thread_pool, call));
  }

  LapackCall call;
  std::optional<InputCheckResult> result;
};

/// Whether `call` factorizes a matrix that is singular because a row or column is repeated.
/// Rounding then determines whether a library finds an exact zero pivot and reports it.
bool has_repeated_row_or_column(ThreadPool& thread_pool, const LapackCall& call);

}  // namespace offramp
