// The plan for a LAPACK call in place: panels on the host, and level-3 updates on one device.
#pragma once

#include "offload/plan/build_plans.hpp"
#include "offload/plan/lapack/blocked_steps.hpp"
#include "offload/plan/lapack/input_check.hpp"

namespace offramp {

/// Requires `has_blocked_steps`, and a host library in `options`.
std::unique_ptr<ExecutionPlan> build_blocked_plan(std::shared_ptr<LapackInput> input,
                                                  const PlanOptions& options);

}  // namespace offramp
