// Executes a call that has been placed on devices.
#pragma once

#include "frontends/intercept/engine/caller_state.hpp"
#include "frontends/intercept/engine/placement.hpp"

namespace offramp {

/// Runs the plans of `placement` and reports device faults. It counts nothing and raises no flags.
ExecutionResult execute_placement(const Placement& placement, const PlacementRequest& request,
                                  CallerState& caller);

}  // namespace offramp
