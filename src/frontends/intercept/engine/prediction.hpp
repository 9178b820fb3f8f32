// Estimates what a GPU would do with a call that `--offload never` runs on the host.
#pragma once

#include "frontends/intercept/engine/placement.hpp"

namespace offramp {

/// Checks the input as the plans would, and records the wait for the GPU's start.
CallResult predict_call(Engine& engine, const MathCall& call,
                        const std::expected<Placement, SkipReason>& placement);

/// Returns the estimate for `plan`, which is one of `placement`'s. It reads no array.
CallResult predict_plan(Engine& engine, const Placement& placement, const ExecutionPlan& plan);

}  // namespace offramp
