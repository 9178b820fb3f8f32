// Checks whether a level-3 result depends on the order in which alpha is applied.
#pragma once

#include "base/thread_pool.hpp"
#include "calls/blas_call.hpp"

namespace offramp {

/// Some libraries scale an operand and others the product. Returns false if only one order could
/// underflow. Overflow is detected in the result instead, and the host then recomputes it.
bool can_reorder_scaling(ThreadPool& thread_pool, const BlasCall& call);

}  // namespace offramp
