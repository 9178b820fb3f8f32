// Runs a plan's tasks on devices, commits their results, and lets the host finish after a failure.
#pragma once

#include <functional>
#include <span>

#include "base/error.hpp"
#include "offload/execution_plan.hpp"

namespace offramp {

struct DeviceShare {
  DeviceContext* device;
  double weight = 1;  ///< its share of the work is proportional to this
};

struct DeviceFault {
  std::size_t device_index;
  Error error;
};

struct ExecutionResult {
  bool is_complete = false;    ///< if not, the host must run the call as it came
  bool used_device = false;    ///< some of the result came from one
  bool is_recomputed = false;  ///< the host ran tasks again to get their exception flags
  int exception_flags = 0;     ///< for the caller to raise
  std::optional<SkipReason> skip_reason;
  std::vector<DeviceFault> faults;

  /// Whether there are faults, and all are `out_of_memory`.
  bool is_out_of_memory() const;
};

struct HostFallback {
  /// If null, a call that fails midway is left incomplete, with its arrays partly overwritten.
  const MathLibrary* library = nullptr;
  /// Runs each piece of the library's work. `faults` are those so far.
  std::function<void(const std::function<void()>& work, std::span<const DeviceFault> faults)> run =
      [](const auto& work, auto /*faults*/) { work(); };
};

/// Only the first device runs a plan that cannot be split.
ExecutionResult execute_plan(ExecutionPlan& plan, std::span<const DeviceShare> devices,
                             const HostFallback& host);

/// What `ExecutionPlan::run` works with.
class PlanExecutor {
 public:
  PlanExecutor(std::span<const DeviceShare> shares, const HostFallback& fallback)
      : devices{shares}, host{fallback} {}

  Context& get_first_context() const { return devices.front().device->get_context(); }

  /// Calls `plan.run`, and records an exception as a fault. If the caller's arrays have changed by
  /// then, neither side can compute the result any more, and the process terminates.
  bool run_plan(ExecutionPlan& plan) noexcept;

  /// Runs `lists[i]`, which may be null, on `devices[i]`. Once any task is committed, the host runs
  /// those that remain. Returns as `ExecutionPlan::run` does.
  bool run_tasks(std::span<TaskList* const> lists);

  /// For a call that is one task. Records a rejected result as `failed_check`.
  bool run_single_task(TaskList& list);

  /// Runs work that changes the caller's arrays.
  void run_on_host(const std::function<void()>& work);

  /// Records `reason`, and returns false.
  bool skip_call(SkipReason reason);

  const std::span<const DeviceShare> devices;
  const HostFallback& host;
  ExecutionResult result;

 private:
  std::size_t write_count_ = 0;
};

}  // namespace offramp
