#include "offload/plan/lapack/lapack_plan.hpp"

#include "calls/workspace.hpp"
#include "offload/plan/lapack/lapack_task.hpp"
#include "offload/plan/lapack/verify.hpp"
#include "offload/plan_executor.hpp"

namespace offramp {
namespace {

class LapackPlan final : public ExecutionPlan {
 public:
  LapackPlan(std::shared_ptr<LapackInput> input, Method method)
      : input_{std::move(input)}, method_{method} {}

  std::vector<Workload> list_workloads(const CostModel& model) const override {
    const LapackCall device_call = get_device_call(call_, method_);
    Workload load{.device_work = list_work(device_call),
                  .transfers = count_transfer_bytes(device_call)};
    if (call_.get_family() == Family::sysv && !model.devices.front().info.shares_host) {
      LapackCall solve = device_call;  // a composition solves with sytrs, which is not level 3
      solve.routine.family = Family::sytrs;
      load.device_work[1] = list_work(solve).front();
      load.device_work[0].flops -= load.device_work[1].flops;
    }
    load.host_bytes = count_check_bytes(call_);
    load.round_trip_count = 3;
    load.operand_bytes = load.transfers.upload + load.transfers.download;
    if (model.devices.front().info.shares_host) {  // a copy from a mirror is as slow as an upload
      load.buffer_bytes = load.operand_bytes;
    } else {
      input_->residency.apply_savings(model, load);
    }
    return {load};
  }

  bool is_substitute() const override { return method_ == Method::substitute; }

  bool run(PlanExecutor& executor) override {
    Context& context = executor.get_first_context();
    const std::optional<LapackLaunches> launches = list_launches(context, call_, method_);
    if (!launches) return executor.skip_call(SkipReason::unsupported);
    if (launches->bytes > context.get_device_pool().get_max_block_bytes())
      return executor.skip_call(SkipReason::no_memory);

    const MathLibrary* library = executor.host.library;
    const WorkspaceSizes optimal =
        library != nullptr ? query_workspace(*library, call_) : WorkspaceSizes{};
    if (const auto reason = check_workspace(call_, optimal)) return executor.skip_call(*reason);
    // A factorization cannot loop on unusual input, so the task checks it while the device
    // computes.
    ThreadPool& thread_pool = context.get_thread_pool();
    if (call_.is_spectral() || call_.get_factor_use() != FactorUse::factorize ||
        context.get_info().shares_host) {
      if (input_->check(thread_pool).is_unusual)
        return executor.skip_call(SkipReason::unusual_input);
      if (input_->check(thread_pool).needs_named_algorithm && is_substitute())
        return executor.skip_call(SkipReason::graded_input);
    }

    LapackTask task{*input_, *launches, context};
    if (!executor.run_single_task(task)) {
      task.restore_inputs();
      return input_->result && input_->result->is_unusual &&
             executor.skip_call(SkipReason::unusual_input);
    }
    report_workspace(call_, optimal);
    return true;
  }

 private:
  std::shared_ptr<LapackInput> input_;
  const LapackCall& call_ = input_->call;
  Method method_;
};

}  // namespace

std::unique_ptr<ExecutionPlan> build_lapack_plan(std::shared_ptr<LapackInput> input,
                                                 Method method) {
  return std::make_unique<LapackPlan>(std::move(input), method);
}

}  // namespace offramp
