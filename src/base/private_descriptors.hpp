// File descriptors that the host program can neither close nor inherit.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace offramp {

/// A thread with a private, initially empty descriptor table.
///
/// The table is unaffected if the program closes and reuses descriptors, or forks. It is closed
/// when the process exits, is killed or calls exec. Descriptors opened in `run` must be used and
/// closed only in `run`.
class PrivateDescriptors {
 public:
  PrivateDescriptors();
  ~PrivateDescriptors();

  /// Runs `task` on the thread, one caller at a time, and rethrows its exception.
  void run(std::function<void()> task);

  bool is_busy() const { return caller_count_ > 0; }

 private:
  void run_worker();

  std::atomic<int> caller_count_ = 0;
  std::mutex caller_mutex_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> task_;
  std::exception_ptr error_;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace offramp
