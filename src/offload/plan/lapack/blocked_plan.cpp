#include "offload/plan/lapack/blocked_plan.hpp"

#include <algorithm>

#include "offload/plan/blas/blas_plan.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/dense.hpp"

namespace offramp {
namespace {

/// A swap usually misses the first cache levels, and takes as long as copying this many bytes.
constexpr double bytes_per_swap = 40;

template <class Element>
void swap_rows(ThreadPool& thread_pool, const LapackCall& call, const RowSwaps& swaps) {
  auto* data = reinterpret_cast<Element*>(swaps.matrix.start.get_pointer());
  const Range pivots = swaps.pivots;
  const std::int64_t band = divide_up<std::int64_t>(1 << 15, pivots.size);
  thread_pool.for_each(divide_up(swaps.columns, band), [&](std::int64_t index) {
    for (std::int64_t j = index * band; j < std::min((index + 1) * band, swaps.columns); ++j) {
      Element* column = data + (j * swaps.matrix.leading_dimension);
      for (std::int64_t i = 0; i < pivots.size; ++i) {
        const std::int64_t row = pivots.start + (swaps.is_reversed ? pivots.size - 1 - i : i);
        std::swap(column[row], column[get_integer(call, Argument::ipiv, row) - 1]);
      }
    }
  });
}

class BlockedPlan final : public ExecutionPlan {
 public:
  BlockedPlan(std::shared_ptr<LapackInput> input, const PlanOptions& options)
      : input_{std::move(input)},
        max_tile_size_{options.max_tile_size},
        steps_{list_blocked_steps(call_, max_tile_size_)} {
    for (BlockedStep& step : steps_.steps) {
      auto* update = std::get_if<Update>(&step);
      if (update == nullptr || options.model == nullptr) continue;
      const CostModel& model = *options.model;
      const auto loads = BlasPlan{update->call, max_tile_size_}.list_workloads(model);
      update->is_offloaded =
          exceeds_min_speedup(estimate_cost(model, loads).seconds,
                              model.host.estimate_seconds(list_work(update->call)));
    }
  }

  /// It cannot hand the call back if a pivot turns out to be doubtful.
  bool is_last_resort() const override { return true; }

  std::vector<Workload> list_workloads(const CostModel& model) const override {
    std::vector<Workload> loads;
    for (const BlockedStep& step : steps_.steps) {
      if (const auto* panel = std::get_if<Panel>(&step)) {
        loads.push_back({.host_work = list_work(steps_.get_panel_call(*panel))});
      } else if (const auto* swaps = std::get_if<RowSwaps>(&step)) {
        loads.push_back({.host_bytes = bytes_per_swap *
                                       static_cast<double>(swaps->columns * swaps->pivots.size)});
      } else if (const auto& update = std::get<Update>(step); update.is_offloaded) {
        loads.append_range(BlasPlan{update.call, max_tile_size_}.list_workloads(model));
      } else {
        // At the rate of the whole routine: splitting it does not make the host faster.
        loads.push_back({.host_work = list_work(call_)});
        loads.back().host_work.front().flops = count_flops(update.call);
      }
    }
    return loads;
  }

  // As in LAPACK, LU continues past a zero pivot, Cholesky stops, and neither then solves.
  bool run(PlanExecutor& executor) override {
    if (const auto reason = find_skip_reason(executor)) return executor.skip_call(*reason);
    for (std::size_t i = 0; i < steps_.steps.size(); ++i) {
      if (info_ != 0 && (call_.get_kind() == ProblemKind::cholesky || i == steps_.first_solve_step))
        break;
      std::visit([&](const auto& step) { run_step(executor, step); }, steps_.steps[i]);
    }
    set_integer(call_, Argument::info, 0, info_);
    ExecutionResult& result = executor.result;
    // Cholesky may break down before the device's first update.
    if (!result.used_device && !result.is_recomputed && result.faults.empty())
      result.skip_reason = SkipReason::unusual_input;
    return true;
  }

 private:
  std::optional<SkipReason> find_skip_reason(const PlanExecutor& executor) const {
    const MathLibrary& library = *executor.host.library;
    bool uses_device = false;
    for (const BlockedStep& step : steps_.steps) {
      const auto* panel = std::get_if<Panel>(&step);
      const auto* update = std::get_if<Update>(&step);
      if ((panel != nullptr && !library.has_routine(steps_.get_panel_call(*panel).routine)) ||
          (update != nullptr && !can_run_tiles(library, update->call.routine))) {
        return SkipReason::library_incomplete;
      }
      uses_device |= update != nullptr && update->is_offloaded;
    }
    if (!uses_device) return SkipReason::too_small;
    ThreadPool& thread_pool = executor.get_first_context().get_thread_pool();
    if (input_->check(thread_pool).is_unusual || has_repeated_row_or_column(thread_pool, call_))
      return SkipReason::unusual_input;
    return std::nullopt;
  }

  void run_step(PlanExecutor& executor, const Panel& panel) {
    const LapackCall panel_call = steps_.get_panel_call(panel);
    executor.run_on_host([&] { executor.host.library->run(panel_call); });
    const std::int64_t first = panel.columns.start;
    if (const std::int64_t info = get_integer(panel_call, Argument::info, 0);
        info > 0 && info_ == 0)
      info_ = first + info;
    for (std::int64_t i = 0; i < get_array_access(panel_call, Argument::ipiv).written.rows; ++i) {
      set_integer(panel_call, Argument::ipiv, i,
                  first + get_integer(panel_call, Argument::ipiv, i));
    }
  }

  void run_step(PlanExecutor& executor, const RowSwaps& swaps) {
    executor.run_on_host([&] {
      with_element_type(call_.routine.precision, [&]<class Element>(Element) {
        swap_rows<Element>(executor.get_first_context().get_thread_pool(), call_, swaps);
      });
    });
  }

  void run_step(PlanExecutor& executor, const Update& update) const {
    BlasPlan plan{update.call, max_tile_size_};
    if (update.is_offloaded && executor.result.faults.empty() && executor.run_plan(plan)) return;
    executor.run_on_host([&] { executor.host.library->run(update.call); });
  }

  std::shared_ptr<LapackInput> input_;
  const LapackCall& call_ = input_->call;
  std::int64_t max_tile_size_;
  BlockedSteps steps_;
  std::int64_t info_ = 0;
};

}  // namespace

std::unique_ptr<ExecutionPlan> build_blocked_plan(std::shared_ptr<LapackInput> input,
                                                  const PlanOptions& options) {
  return std::make_unique<BlockedPlan>(std::move(input), options);
}

}  // namespace offramp
