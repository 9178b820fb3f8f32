// The interfaces between an algorithm and the pipeline that estimates and executes it.
#pragma once

#include <optional>
#include <vector>

#include "calls/math_library.hpp"
#include "calls/skip_reason.hpp"
#include "offload/cost_model.hpp"
#include "offload/task_resources.hpp"

namespace offramp {

class PlanExecutor;

/// One way to compute one call on devices.
class ExecutionPlan {
 public:
  virtual ~ExecutionPlan() = default;

  /// Throws `out_of_memory` if no part of the call fits the devices.
  virtual std::vector<Workload> list_workloads(const CostModel& model) const = 0;

  /// True if other plans that are faster than the host come first, whatever their cost.
  virtual bool is_last_resort() const { return false; }

  /// True if the next plan may pass a result check that this one has failed.
  virtual bool is_substitute() const { return false; }

  /// Returns true if the caller's arrays hold the result. Otherwise its inputs are unchanged.
  virtual bool run(PlanExecutor& executor) = 0;
};

/// The tasks that one device runs, in order. It outlives their work.
class TaskList {
 public:
  virtual ~TaskList() = default;

  virtual TaskRequirements get_requirements() const = 0;

  /// Enqueues the task's uploads, launches and downloads. Returns the event for `commit_task`.
  virtual Event submit_task(std::size_t index, TaskResources& resources) = 0;

  /// Verifies the task's result and writes it to the caller's arrays. Returns the floating-point
  /// exception flags that it implies, or nothing if only the host can compute it.
  virtual std::optional<int> commit_task(std::size_t index, TaskResources& resources) = 0;

  /// The host fallback. Only a list of several tasks, or one beside others, needs it.
  virtual void run_task_on_host(std::size_t /*index*/, const MathLibrary& /*library*/) const {}
};

}  // namespace offramp
