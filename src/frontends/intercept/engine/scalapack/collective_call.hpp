// Offloads a ScaLAPACK call: the ranks assemble it, the grid's root runs the serial plan, and each
// rank takes its blocks of the result.
#pragma once

#include "frontends/intercept/engine/caller_state.hpp"
#include "frontends/intercept/engine/engine.hpp"
#include "frontends/intercept/hook.hpp"

namespace offramp {

/// Collective. Either all ranks complete the call, or none has changed an argument. It throws only
/// before its first vote. The loader module counts the outcome.
CallResult dispatch_collective_call(Engine& engine, const Interception& interception,
                                    CallerState& caller);

}  // namespace offramp
