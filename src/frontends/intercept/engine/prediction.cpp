#include "frontends/intercept/engine/prediction.hpp"

#include <algorithm>

#include "offload/plan/lapack/input_check.hpp"

namespace offramp {
namespace {

/// Returns the first plan that the input allows.
std::expected<const ExecutionPlan*, SkipReason> select_plan(const MathCall& call,
                                                            const PlanList& plans) {
  InputCheckResult input;
  if (const auto* lapack = std::get_if<LapackCall>(&call)) {
    ThreadPool calling_thread{"", 1};
    input = check_input(calling_thread, *lapack);
  }
  if (input.is_unusual) return std::unexpected{SkipReason::unusual_input};
  for (const auto& plan : plans) {
    if (!input.needs_named_algorithm || !plan->is_substitute()) return plan.get();
  }
  return std::unexpected{SkipReason::graded_input};
}

/// The GPU would have been starting since the first library was loaded.
void record_startup(Engine& engine, const CostModel& model, const CostEstimate& cost) {
  OffloadPotential& potential = engine.job.potential;
  const std::chrono::duration<double> since_load =
      Clock::now().time_since_epoch() - Duration{potential.load_time};
  const double start_seconds = model.devices.front().profile.latencies.start_seconds;
  const double hidden_seconds = std::min(start_seconds, since_load.count());
  store_maximum(potential.startup_nanoseconds,
                1e9 * std::max(0.0, cost.setup_seconds - hidden_seconds));
}

}  // namespace

CallResult predict_call(Engine& engine, const MathCall& call,
                        const std::expected<Placement, SkipReason>& placement) {
  const auto plan =
      placement.and_then([&](const Placement& placed) { return select_plan(call, placed.plans); });
  CallResult result =
      plan ? predict_plan(engine, *placement, **plan) : CallResult{to_outcome(plan.error())};
  const auto [upload, download] = count_transfer_bytes(call);
  result.link_bytes = static_cast<std::uint64_t>(upload + download);
  return result;
}

CallResult predict_plan(Engine& engine, const Placement& placement, const ExecutionPlan& plan) {
  CallResult result{Outcome::offload_never};
  const CostModel& model = *placement.model;
  const std::vector<Workload> stages = plan.list_workloads(model);
  const CostEstimate cost = estimate_cost(model, stages);
  record_startup(engine, model, cost);
  // The host's stages are scaled by the call's measured time, which corrects the model's host rate.
  double host_seconds = 0;
  for (const Workload& stage : stages) host_seconds += model.host.estimate_seconds(stage.host_work);
  result.host_permille = 1000 * host_seconds / placement.host_seconds;
  result.device_nanoseconds = 1e9 * std::max(0.0, cost.seconds - host_seconds);
  return result;
}

}  // namespace offramp
