// Decides whether a call is offloaded, and by which plans. It never reads a clock.
#pragma once

#include <expected>

#include "frontends/intercept/engine/engine.hpp"
#include "frontends/intercept/engine/intercepted_library.hpp"
#include "offload/plan/build_plans.hpp"

namespace offramp {

struct PlacementRequest {
  const InterceptedLibrary& library;
  const MathCall& call;
  /// One rank computes the call for several, so it has the device to itself, and the call's arrays
  /// are temporary. Placement then reads none of them.
  bool is_collective = false;
  double host_seconds = 0;   ///< if positive, it replaces the estimate for `library`
  double extra_seconds = 0;  ///< added to the cost of every plan
  /// Other ranks may make an equal call, so a lack of memory must not select another algorithm.
  bool must_be_repeatable = false;
  bool can_fall_back = true;  ///< if not, a fault is logged as being retried
};

struct Placement {
  std::vector<JobDevice*> devices;
  std::vector<DeviceShare> shares;  ///< one for each device
  PlanList plans;                   ///< that are faster than the host, in the order to try them
  double host_seconds = 0;
  Residency residency;
  std::optional<CostModel> model;  ///< that ranked the plans, unless the call is forced
};

/// Returns the calling thread's.
OperandHistory& get_operand_history(const Engine& engine);

/// Opens the devices only if the call may be faster on them.
std::expected<Placement, SkipReason> decide_placement(Engine& engine,
                                                      const PlacementRequest& request);

}  // namespace offramp
