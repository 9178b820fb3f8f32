#include "offload/plan/build_plans.hpp"

#include "offload/plan/blas/blas_plan.hpp"
#include "offload/plan/blas/vector_plan.hpp"
#include "offload/plan/fft/fft_plan.hpp"
#include "offload/plan/lapack/blocked_plan.hpp"
#include "offload/plan/lapack/lapack_plan.hpp"
#include "offload/plan/staged/staged_plan.hpp"

namespace offramp {

std::expected<PlanList, SkipReason> build_plans(const MathCall& call, const PlanOptions& options) {
  PlanList plans;
  const auto* blas = std::get_if<BlasCall>(&call);
  if (blas != nullptr && blas->routine.is_level2()) {
    plans.push_back(build_vector_plan(*blas, options.residency));
  } else if (blas != nullptr) {
    if (options.host_library != nullptr && !can_run_tiles(*options.host_library, blas->routine))
      return std::unexpected{SkipReason::library_incomplete};
    plans.push_back(std::make_unique<BlasPlan>(*blas, options.max_tile_size, options.residency));
  } else if (const auto* lapack = std::get_if<LapackCall>(&call)) {
    const auto input = std::make_shared<LapackInput>(*lapack, options.residency);
    for (const Method method : list_methods(*lapack))
      plans.push_back(build_lapack_plan(input, method));
    if (options.host_library != nullptr && has_stages(*lapack))
      plans.push_back(build_staged_plan(input));
    if (options.host_library != nullptr && has_blocked_steps(*lapack))
      plans.push_back(build_blocked_plan(input, options));
  } else {
    plans.push_back(build_fft_plan(std::get<FftCall>(call), options.residency));
  }
  return plans;
}

ExecutionResult execute_first_plan(const PlanList& plans, std::span<const DeviceShare> devices,
                                   const HostFallback& host, bool must_be_repeatable) {
  using enum SkipReason;
  ExecutionResult reported{.skip_reason = unsupported};
  for (const auto& plan : plans) {
    ExecutionResult result = execute_plan(*plan, devices, host);
    const bool lacks_memory =
        result.skip_reason == no_memory || (result.is_out_of_memory() && !must_be_repeatable);
    const bool may_try_next =
        !result.is_complete &&
        (lacks_memory || result.skip_reason == unsupported || result.skip_reason == graded_input ||
         (result.skip_reason == failed_check && plan->is_substitute()));
    if (!may_try_next) return result;
    // Of several obstacles, the first that the user can act on is the one to report.
    if (reported.skip_reason == unsupported) reported = std::move(result);
  }
  return reported;
}

bool run_on_device(const MathCall& call, DeviceContext& device) {
  const ExecutionResult result =
      execute_first_plan(build_plans(call, {}).value(), std::array{DeviceShare{&device}}, {});
  if (!result.faults.empty()) throw result.faults.front().error;
  return result.is_complete;
}

void warm_up(DeviceContext& device) {
  constexpr std::int64_t n = 8;
  std::array<double, all_operands.size() * n * n> zeros{};
  const Precision precision =
      device.get_context().get_info().has_doubles ? Precision::d : Precision::s;
  run_on_device(
      make_square_call({Family::gemm, precision}, n, Location::from_pointer(zeros.data())), device);
}

}  // namespace offramp
