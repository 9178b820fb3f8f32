#include "base/private_descriptors.hpp"

#include <utility>

#include "base/thread.hpp"

namespace offramp {

PrivateDescriptors::PrivateDescriptors()
    : thread_{start_thread("offramp-link", [this] { run_worker(); })} {}

PrivateDescriptors::~PrivateDescriptors() {
  const std::lock_guard lock{mutex_};
  stopping_ = true;
  changed_.notify_all();
}

void PrivateDescriptors::run(std::function<void()> task) {
  ++caller_count_;
  const std::lock_guard caller_lock{caller_mutex_};
  std::unique_lock lock{mutex_};
  task_ = std::move(task);
  changed_.notify_all();
  changed_.wait(lock, [&] { return !task_; });
  --caller_count_;
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void PrivateDescriptors::run_worker() {
  bool is_private = false;
  std::unique_lock lock{mutex_};
  while (true) {
    changed_.wait(lock, [&] { return task_ || stopping_; });
    if (stopping_) return;
    try {
      if (!is_private) take_private_descriptor_table();
      is_private = true;
      task_();
    } catch (...) {
      error_ = std::current_exception();
    }
    task_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace offramp
