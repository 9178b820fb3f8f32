#include "frontends/directives/target_tasks.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/address_table.hpp"
#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {
namespace {

void do_nothing(void* /*data*/) {}

/// The array has a count and the number of outputs, then addresses. In its long form it has 0, the
/// count and the numbers of three kinds of addresses, then those, and then `omp_depend_t` objects.
std::vector<const void*> list_dependence_addresses(void** depend) {
  if (depend == nullptr) return {};
  const bool is_long = depend[0] == nullptr;
  std::vector<const void*> addresses(to_address(depend[is_long ? 1 : 0]));
  std::copy_n(depend + (is_long ? 5 : 2), addresses.size(), addresses.begin());
  if (!is_long) return addresses;
  for (std::size_t index = to_address(depend[2]) + to_address(depend[3]) + to_address(depend[4]);
       index < addresses.size(); ++index) {
    addresses[index] = *static_cast<const void* const*>(addresses[index]);
  }
  return addresses;
}

}  // namespace

struct TargetTasks::Task {
  TargetTasks& tasks;
  std::vector<const void*> addresses;
  Step start;
  Step finish;
};

void TargetTasks::wait_for_dependences(void** depend) const {
  if (depend != nullptr) libgomp_.create_task(do_nothing, nullptr, depend, false);
}

// Outside of a team, libgomp runs a task at once. Only its own `target nowait` creates one there.
void TargetTasks::create_team() const {
  static constinit thread_local bool has_team = false;
  if (has_team) return;
  has_team = libgomp_.get_nesting_level() == 0;
  std::array<void*, 1> settings{};
  if (has_team) {
    libgomp_.run_target(Libgomp::host_device, do_nothing, 0, nullptr, nullptr, nullptr,
                        Libgomp::nowait_flag, nullptr, settings.data());
  }
}

// The task blocks until its work is complete. A detached task would not, but libgomp ignores
// `detach` for a task that it runs while it waits for dependences.
void TargetTasks::run_task(Task& task) {
  try {
    if (task.start) task.start();
    if (task.finish) task.finish();
  } catch (const std::exception& error) {
    exit_with_error(error);
  }
  const std::lock_guard lock{mutex_};
  for (const void* address : task.addresses)
    pending_addresses_.erase(pending_addresses_.find(address));
}

void TargetTasks::defer(void** depend, Step start, Step finish) {
  auto task = std::make_unique<Task>(*this, list_dependence_addresses(depend), std::move(start),
                                     std::move(finish));
  libraries_.refresh();
  std::unique_lock lock{mutex_};
  const bool is_ready = std::ranges::none_of(task->addresses, [&](const void* address) {
    const bool names_all_memory = address == nullptr || pending_addresses_.contains(nullptr);
    return has_host_tasks_ || libraries_.has_host_tasks() || names_all_memory ||
           pending_addresses_.contains(address);
  });
  if (!is_ready || task->finish) pending_addresses_.insert_range(task->addresses);
  lock.unlock();
  if (is_ready) std::exchange(task->start, {})();
  if (is_ready && !task->finish) return;
  create_team();
  const auto run_and_delete = [](void* data) {
    const std::unique_ptr<Task> owned{static_cast<Task*>(data)};
    owned->tasks.run_task(*owned);
  };
  libgomp_.create_task(run_and_delete, task.release(), depend, true);
}

}  // namespace offramp::directives
