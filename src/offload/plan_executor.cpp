#include "offload/plan_executor.hpp"

#include <algorithm>
#include <deque>
#include <thread>

#include "base/thread.hpp"

namespace offramp {
namespace {

struct ListProgress {
  std::size_t task_count = 0;
  std::size_t committed_count = 0;
  int exception_flags = 0;
  std::optional<Error> error;
};

/// Any exception but an `Error` means that the heap or the threads are exhausted.
Error to_error(const std::exception& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return error != nullptr ? *error : Error{ErrorCode::out_of_memory, exception.what()};
}

void submit_and_commit(TaskList& list, std::size_t window, TaskResources& resources,
                       ListProgress& progress) {
  std::deque<Event> in_flight;
  for (std::size_t next = 0; progress.committed_count < progress.task_count;
       ++progress.committed_count) {
    while (next < progress.task_count && in_flight.size() < window)
      in_flight.push_back(list.submit_task(next++, resources));
    in_flight.front().wait();
    in_flight.pop_front();
    const std::optional<int> flags = list.commit_task(progress.committed_count, resources);
    if (!flags) return;
    progress.exception_flags |= *flags;
  }
  resources.resident.commit();
}

/// When it returns, nothing reads or writes the caller's memory any more.
void run_list(TaskList& list, const TaskRequirements& requirements, DeviceContext& device,
              ListProgress& progress) noexcept try {
  auto stream_set = device.acquire_streams();
  {
    TaskResources resources{device, *stream_set, requirements};
    submit_and_commit(list, requirements.window, resources, progress);
  }
  device.release_streams(std::move(stream_set));
} catch (const std::exception& exception) {
  progress.error = to_error(exception);
}

}  // namespace

ExecutionResult execute_plan(ExecutionPlan& plan, std::span<const DeviceShare> devices,
                             const HostFallback& host) {
  PlanExecutor executor{devices, host};
  executor.result.is_complete = executor.run_plan(plan);
  return std::move(executor.result);
}

// NOLINTNEXTLINE(bugprone-exception-escape)
bool PlanExecutor::run_plan(ExecutionPlan& plan) noexcept {
  const std::size_t initial_write_count = write_count_;
  try {
    return plan.run(*this);
  } catch (const std::exception& exception) {
    if (write_count_ != initial_write_count) std::terminate();
    result.faults.push_back({0, to_error(exception)});
    return false;
  }
}

bool PlanExecutor::run_tasks(std::span<TaskList* const> lists) {
  std::vector<ListProgress> progress(lists.size());
  std::vector<std::function<void()>> runs;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    if (lists[i] == nullptr) continue;
    const TaskRequirements requirements = lists[i]->get_requirements();
    progress[i].task_count = requirements.task_count;
    runs.emplace_back([&, i, requirements] {
      run_list(*lists[i], requirements, *devices[i].device, progress[i]);
    });
  }
  // Nothing may throw once tasks are committed, so all memory is allocated first.
  result.faults.reserve(result.faults.size() + runs.size());
  std::vector<std::jthread> threads;
  threads.reserve(runs.size() - 1);
  for (const auto& run : std::span{runs}.subspan(1)) {
    try {
      threads.push_back(start_thread("offramp-device", run));
    } catch (const std::exception&) {
      run();
    }
  }
  runs.front()();
  threads.clear();

  bool has_committed = false;
  bool has_remainder = false;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    has_committed |= progress[i].committed_count > 0;
    has_remainder |= progress[i].committed_count < progress[i].task_count;
    result.exception_flags |= progress[i].exception_flags;
    if (const auto& error = progress[i].error) result.faults.push_back({i, *error});
  }
  result.is_recomputed |= has_remainder && result.faults.empty();
  if (!has_committed) return false;
  result.used_device = true;
  ++write_count_;
  if (!has_remainder || host.library == nullptr) return !has_remainder;
  run_on_host([&] {
    for (std::size_t i = 0; i < lists.size(); ++i) {
      for (std::size_t task = progress[i].committed_count; task < progress[i].task_count; ++task)
        lists[i]->run_task_on_host(task, *host.library);
    }
  });
  return true;
}

bool PlanExecutor::run_single_task(TaskList& list) {
  if (run_tasks(std::array{&list})) return true;
  return result.faults.empty() && skip_call(SkipReason::failed_check);
}

void PlanExecutor::run_on_host(const std::function<void()>& work) {
  ++write_count_;
  host.run(work, result.faults);
}

bool ExecutionResult::is_out_of_memory() const {
  return !faults.empty() && std::ranges::all_of(faults, [](const DeviceFault& fault) {
    return fault.error.get_code() == ErrorCode::out_of_memory;
  });
}

bool PlanExecutor::skip_call(SkipReason reason) {
  result.skip_reason = reason;
  return false;
}

}  // namespace offramp
