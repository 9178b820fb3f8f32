// The plans by which devices can compute a call whose arrays are in host memory.
#pragma once

#include <expected>
#include <memory>

#include "offload/plan/operand_history.hpp"
#include "offload/plan_executor.hpp"

namespace offramp {

struct PlanOptions {
  /// The library of `HostFallback`. Without one there are no plans that run steps on the host.
  const MathLibrary* host_library = nullptr;
  /// Selects the steps of a blocked plan that a device runs. If null, it runs all that it can.
  const CostModel* model = nullptr;
  std::int64_t max_tile_size = 0;  ///< 0 for no limit
  Residency residency{};
};

using PlanList = std::vector<std::unique_ptr<ExecutionPlan>>;

/// Returns at least one plan, the usually fastest first. `call` is as from `decode_call`. This
/// neither reads its arrays nor asks a device.
std::expected<PlanList, SkipReason> build_plans(const MathCall& call, const PlanOptions& options);

/// Executes the plans in order, until one completes, a device fails, or only the host's own routine
/// can compute the result. A failed allocation, which may depend on other processes, leads to the
/// next plan unless `must_be_repeatable`.
ExecutionResult execute_first_plan(const PlanList& plans, std::span<const DeviceShare> devices,
                                   const HostFallback& host, bool must_be_repeatable = false);

/// Computes `call` on `device` alone, and throws if that fails. Returns false if it is skipped.
bool run_on_device(const MathCall& call, DeviceContext& device);

/// Runs a tiny call, so that the device loads and allocates what every call needs.
void warm_up(DeviceContext& device);

}  // namespace offramp
