// The plan for a level-3 call: tiles of C, shared among the devices.
#pragma once

#include "offload/plan/operand_history.hpp"
#include "offload/plan_executor.hpp"

namespace offramp {

class BlasPlan final : public ExecutionPlan {
 public:
  /// `call` must be valid and not trivial. A `max_tile_size` of 0 sets no limit.
  BlasPlan(const BlasCall& call, std::int64_t max_tile_size, Residency residency = {})
      : call_{call}, max_tile_size_{max_tile_size}, residency_{std::move(residency)} {}

  std::vector<Workload> list_workloads(const CostModel& model) const override;

  /// If a device is short of memory, it retries with smaller tiles.
  bool run(PlanExecutor& executor) override;

 private:
  BlasCall call_;
  std::int64_t max_tile_size_;
  Residency residency_;
};

/// Whether `library` has every routine that the tiles of `routine` use.
inline bool can_run_tiles(const MathLibrary& library, Routine routine) {
  return library.has_routine(routine) && library.has_routine(routine.with_family(Family::gemm));
}

}  // namespace offramp
