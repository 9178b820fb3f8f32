// The plan for a LAPACK call that one device computes whole, as a single task.
#pragma once

#include <memory>

#include "offload/execution_plan.hpp"
#include "offload/plan/lapack/input_check.hpp"
#include "offload/plan/lapack/launches.hpp"

namespace offramp {

/// The call must be valid and not trivial. Its workspaces only receive their optimal sizes.
std::unique_ptr<ExecutionPlan> build_lapack_plan(std::shared_ptr<LapackInput> input, Method method);

}  // namespace offramp
