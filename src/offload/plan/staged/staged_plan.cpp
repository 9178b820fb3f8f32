#include "offload/plan/staged/staged_plan.hpp"

#include <cstring>

#include "calls/workspace.hpp"
#include "offload/plan/blas/blas_plan.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/lapack_plan.hpp"
#include "offload/plan/lapack/verify.hpp"
#include "offload/plan/padding.hpp"
#include "offload/plan/staged/drivers.hpp"

namespace offramp {
namespace {

using Driver = void(StageRunner&, LapackCall&);

/// Returns null where a device's own routine or its composition covers the call.
Driver* find_driver(const LapackCall& call) {
  const bool is_wide = call.m < call.n;
  switch (call.get_family()) {
    using enum Family;
    case syev:
    case syevr:
    case syevx:
    case sygv:
    case sygvx:
      return solve_hermitian_eigenproblem;
    case geev:
    case geevx:
      return call.sense == 'N' ? solve_nonsymmetric_eigenproblem : nullptr;
    case gesdd:
      if (computes_vectors(call)) return compute_svd;
      [[fallthrough]];
    case gesvd:
    case gebrd:
      return is_wide ? compute_on_adjoint : nullptr;
    case gelsd:
      return solve_least_squares_by_svd;
    case gels:
      return is_wide || call.trans != 'N' ? solve_least_squares_by_qr : nullptr;
    case geqp3:
      return call.m > call.n ? factorize_with_column_pivots : nullptr;
    default:
      return nullptr;
  }
}

/// Returns the call as it was computed, with its arrays in the runner's memory.
LapackCall run_stages(StageRunner& runner, const LapackCall& call) {
  LapackCall computed = get_device_call(call, Method::named);
  computed.is_ilp64 = call.is_ilp64;
  for (const Argument array : data_arrays) {
    const ArrayAccess access = get_array_access(computed, array);
    if (!access.get_extent().empty())
      computed[array] = runner.allocate(access.get_extent(), access.element_bytes);
    if (access.read.empty()) continue;
    runner.run_pass(access.read, [&](ThreadPool& thread_pool) {
      if (!is_integer_array(array))
        return copy_matrix(thread_pool, get_host_matrix(call, array, access.read), computed[array]);
      std::memcpy(computed[array].start.get_pointer(), call[array].start.get_pointer(),
                  access.read.rows * access.element_bytes);
    });
  }
  find_driver(call)(runner, computed);
  return computed;
}

std::unique_ptr<ExecutionPlan> build_stage_plan(const MathCall& call) {
  if (const auto* blas = std::get_if<BlasCall>(&call)) return std::make_unique<BlasPlan>(*blas, 0);
  return build_lapack_plan(std::make_shared<LapackInput>(std::get<LapackCall>(call)),
                           Method::named);
}

class StageLister final : public StageRunner {
 public:
  StageLister(const LapackCall& call, const CostModel& model)
      : StageRunner{call}, model_{model}, driver_work_{list_work(call)} {}

  /// An auxiliary routine has no efficiency table. It takes what the host's driver does, less the
  /// stages that moved to the device.
  std::vector<Workload> get_workloads() && {
    constexpr double min_share = 0.05;
    const double share = 1 - (moved_seconds_ / model_.host.estimate_seconds(driver_work_));
    for (WorkItem& item : driver_work_) item.flops *= std::max(share, min_share);
    if (runs_auxiliary_) loads_.push_back({.host_work = driver_work_});
    return std::move(loads_);
  }

  Matrix allocate(Shape shape, std::int64_t /*element_bytes*/) override {
    return {{}, std::max<std::int64_t>(1, shape.rows)};
  }
  void run_on_device(const MathCall& call) override {
    loads_.append_range(build_stage_plan(call)->list_workloads(model_));
    moved_seconds_ += model_.host.estimate_seconds(list_work(call));
  }
  void run_on_host(const LapackCall& call) override {
    loads_.push_back({.host_work = list_work(call)});
  }
  void run_auxiliary(Auxiliary /*routine*/, Precision /*routine_precision*/,
                     std::span<const AuxiliaryArgument> /*arguments*/) override {
    runs_auxiliary_ = true;
  }
  void run_pass(Shape shape, const std::function<void(ThreadPool&)>& /*work*/) override {
    // Its target is usually fresh memory, which the kernel first zeroes.
    const Extent extent = HostMatrix{{}, shape, precision}.get_extent();
    loads_.push_back({.host_bytes = 2 * static_cast<double>(extent.get_bytes())});
  }

 private:
  const CostModel& model_;
  WorkItems driver_work_;
  std::vector<Workload> loads_;
  double moved_seconds_ = 0;
  bool runs_auxiliary_ = false;
};

/// Thrown by a stage whose failure is recorded in the executor's result.
struct StageFailure : std::exception {};

class StageExecutor final : public StageRunner {
 public:
  StageExecutor(const LapackCall& call, PlanExecutor& executor)
      : StageRunner{call}, executor_{executor} {}

  // With one extra column, because some kernels read slightly past the end.
  Matrix allocate(Shape shape, std::int64_t element_bytes) override {
    const std::int64_t leading_dimension = pad_leading_dimension(shape.rows, element_bytes);
    blocks_.push_back(context_.get_scratch_pool().acquire_block(
        leading_dimension * (shape.columns + 1) * element_bytes));
    return {Location::from_pointer(blocks_.back()->get_host_pointer()), leading_dimension};
  }

  void run_on_device(const MathCall& call) override {
    MathCall stage = call;
    std::int64_t info = 0;
    if (auto* lapack = std::get_if<LapackCall>(&stage))
      (*lapack)[Argument::info].start = Location::from_pointer(&info);
    ExecutionResult result = execute_plan(*build_stage_plan(stage), executor_.devices, {});
    if (result.is_complete) return;
    if (result.faults.empty()) end_with(result.skip_reason.value_or(SkipReason::failed_check));
    executor_.result.faults = std::move(result.faults);
    throw StageFailure{};
  }

  void run_on_host(const LapackCall& call) override {
    const Workspace workspace{library_, call};
    LapackCall stage = call;
    workspace.assign_to(stage,
                        allocate({1, 0}, static_cast<std::int64_t>(workspace.get_bytes())).start);
    executor_.host.run([&] { library_.run(stage); }, {});
    if (get_integer(stage, Argument::info, 0) != 0) end_with(SkipReason::failed_check);
  }

  void run_auxiliary(Auxiliary routine, Precision routine_precision,
                     std::span<const AuxiliaryArgument> arguments) override {
    if (!library_.has_routine(routine, routine_precision)) end_with(SkipReason::library_incomplete);
    bool has_succeeded = false;
    executor_.host.run([&] { has_succeeded = library_.run(routine, routine_precision, arguments); },
                       {});
    if (!has_succeeded) end_with(SkipReason::failed_check);
  }

  void run_pass(Shape /*shape*/, const std::function<void(ThreadPool&)>& work) override {
    work(context_.get_thread_pool());
  }

 private:
  [[noreturn]] void end_with(SkipReason reason) {
    executor_.skip_call(reason);
    throw StageFailure{};
  }

  PlanExecutor& executor_;
  Context& context_ = executor_.get_first_context();
  const MathLibrary& library_ = *executor_.host.library;
  std::vector<Pool::Block> blocks_;
};

class StagedPlan final : public ExecutionPlan {
 public:
  explicit StagedPlan(std::shared_ptr<LapackInput> input) : input_{std::move(input)} {}

  std::vector<Workload> list_workloads(const CostModel& model) const override {
    StageLister lister{call_, model};
    run_stages(lister, call_);
    std::vector<Workload> loads = std::move(lister).get_workloads();
    loads.push_back({.host_bytes = count_check_bytes(call_)});
    return loads;
  }

  bool run(PlanExecutor& executor) override try {
    const WorkspaceSizes optimal = query_workspace(*executor.host.library, call_);
    if (const auto reason = check_workspace(call_, optimal)) return executor.skip_call(*reason);
    ThreadPool& thread_pool = executor.get_first_context().get_thread_pool();
    const InputCheckResult& input_check = input_->check(thread_pool);
    if (input_check.is_unusual) return executor.skip_call(SkipReason::unusual_input);

    StageExecutor runner{call_, executor};
    const std::optional<LapackResult> result = read_result(call_, run_stages(runner, call_));
    if (!result || !verify_result(thread_pool, call_, input_check, *result))
      return executor.skip_call(SkipReason::failed_check);
    commit_result(thread_pool, *result, call_);
    report_workspace(call_, optimal);
    executor.result.used_device = true;
    return true;
  } catch (const StageFailure&) {
    return false;
  }

 private:
  std::shared_ptr<LapackInput> input_;
  const LapackCall& call_ = input_->call;
};

}  // namespace

bool has_stages(const LapackCall& call) { return find_driver(call) != nullptr; }

std::unique_ptr<ExecutionPlan> build_staged_plan(std::shared_ptr<LapackInput> input) {
  return std::make_unique<StagedPlan>(std::move(input));
}

}  // namespace offramp
