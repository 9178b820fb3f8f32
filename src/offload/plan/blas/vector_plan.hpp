// The plan for a level-2 call, as one task. It can gain only if its matrix is resident.
#pragma once

#include <memory>

#include "offload/execution_plan.hpp"
#include "offload/plan/operand_history.hpp"

namespace offramp {

/// `call` must be valid and not trivial.
std::unique_ptr<ExecutionPlan> build_vector_plan(const BlasCall& call, const Residency& residency);

}  // namespace offramp
