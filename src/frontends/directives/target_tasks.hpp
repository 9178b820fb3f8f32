// Runs OpenMP constructs with `nowait` and `depend` as tasks of the program's libgomp.
#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "frontends/directives/libgomp.hpp"
#include "frontends/directives/library_registry.hpp"

namespace offramp::directives {

/// Thread-safe. Each `depend` is GCC's array of dependences, or null.
class TargetTasks {
 public:
  using Step = std::move_only_function<void()>;

  TargetTasks(const Libgomp& libgomp, LibraryRegistry& libraries)
      : libgomp_{libgomp}, libraries_{libraries} {}

  /// Blocks until the tasks that `depend` names are complete.
  void wait_for_dependences(void** depend) const;

  /// Creates a task that runs `start` and then `finish`, which may be empty. `start` runs at once
  /// if it certainly depends on no unfinished task, since a lone thread runs tasks only when it
  /// waits.
  void defer(void** depend, Step start, Step finish = {});

  /// Call before libgomp itself creates a task with dependences for a construct.
  void record_host_task() { has_host_tasks_ = true; }

 private:
  struct Task;

  void create_team() const;
  void run_task(Task& task);

  const Libgomp& libgomp_;
  LibraryRegistry& libraries_;
  std::atomic<bool> has_host_tasks_ = false;
  std::mutex mutex_;
  std::multiset<const void*> pending_addresses_;  // that unfinished tasks depend on
};

}  // namespace offramp::directives
