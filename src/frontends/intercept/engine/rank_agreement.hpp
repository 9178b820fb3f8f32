// Gives equal inputs equal eigenvectors and singular vectors on all ranks of a one-node job.
#pragma once

#include "frontends/intercept/engine/execution.hpp"

namespace offramp {

struct AgreedResult {
  ExecutionResult execution;
  bool is_shared = false;  ///< another rank computed it
};

/// The first rank with an input decides, by `placement` and by its outcome, whether the input runs
/// on a device or on the host. Later ones copy its result or follow it. If a device has computed
/// the input and cannot do so again, this exits the process: the host's vectors would differ.
AgreedResult execute_in_agreement(Engine& engine, ResultTable& table,
                                  const PlacementRequest& request,
                                  const std::expected<Placement, SkipReason>& placement,
                                  CallerState& caller);

}  // namespace offramp
