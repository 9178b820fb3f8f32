// The plan for a LAPACK driver that a device lacks. The device runs its O(n^3) reductions and
// back-transformations, and the host's library solves the reduced problem between them.
#pragma once

#include <memory>

#include "offload/execution_plan.hpp"
#include "offload/plan/lapack/input_check.hpp"

namespace offramp {

bool has_stages(const LapackCall& call);

/// The call must be valid, nontrivial and satisfy `has_stages`. The plan needs a host library. It
/// works on copies, so it can hand the call back until its result is verified.
std::unique_ptr<ExecutionPlan> build_staged_plan(std::shared_ptr<LapackInput> input);

}  // namespace offramp
