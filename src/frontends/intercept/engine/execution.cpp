#include "frontends/intercept/engine/execution.hpp"

namespace offramp {
namespace {

// Once the caller's arrays have changed, an exception would make the host compute a wrong result.
// NOLINTNEXTLINE(bugprone-exception-escape)
void report_faults(const Placement& placement, const PlacementRequest& request,
                   std::span<const DeviceFault> faults, std::size_t& reported_count) noexcept {
  for (const auto& [index, error] : faults.subspan(std::exchange(reported_count, faults.size())))
    placement.devices[index]->report_failure(request.call, error, placement.shares[index].device,
                                             request.can_fall_back);
}

}  // namespace

ExecutionResult execute_placement(const Placement& placement, const PlacementRequest& request,
                                  CallerState& caller) {
  std::size_t reported_count = 0;
  const auto run_on_host = [&](const std::function<void()>& work,
                               std::span<const DeviceFault> faults) {
    // --no-fallback stops before the host starts.
    report_faults(placement, request, faults, reported_count);
    caller.run_as_caller(work);
  };
  ExecutionResult result = execute_first_plan(placement.plans, placement.shares,
                                              {&request.library.routines, std::cref(run_on_host)},
                                              request.must_be_repeatable);
  report_faults(placement, request, result.faults, reported_count);
  return result;
}

}  // namespace offramp
