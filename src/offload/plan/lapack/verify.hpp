// Verifies a LAPACK result from a device in O(n^2), while the call can still run on the host.
#pragma once

#include "offload/plan/lapack/input_check.hpp"
#include "offload/plan/lapack/result.hpp"

namespace offramp {

/// Requires unmodified inputs in `call`. Returns false if `result` is not finite or fails a pivot,
/// norm, residual or orthogonality check.
bool verify_result(ThreadPool& thread_pool, const LapackCall& call,
                   const InputCheckResult& input_check, const LapackResult& result);

/// Returns about how many bytes `check_input` and `verify_result` read.
double count_check_bytes(const LapackCall& call);

}  // namespace offramp
