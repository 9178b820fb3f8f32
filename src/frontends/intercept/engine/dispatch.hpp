// The pipeline of an intercepted call: decode, place, execute, and record the outcome.
#pragma once

#include "frontends/intercept/engine/execution.hpp"
#include "frontends/intercept/hook.hpp"

namespace offramp {

/// Counts a call that the host must run as it came.
CallResult skip_call(const Interception& interception, SkipReason reason);

/// Throws only if the arguments are unmodified.
CallResult dispatch_call(Engine& engine, const Interception& interception, CallerState& caller);

}  // namespace offramp
