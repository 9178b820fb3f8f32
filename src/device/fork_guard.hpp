// Prevents a forked child from using a vendor driver, whose threads it does not inherit.
#pragma once

#include <unistd.h>

#include <atomic>

#include "base/error.hpp"

namespace offramp {

class ForkGuard {
 public:
  explicit constexpr ForkGuard(const char* driver_name) : driver_name_{driver_name} {}

  /// Throws `forked` if another process was the first to call it.
  void record_use() {
    pid_t first_pid = 0;
    if (first_pid_.compare_exchange_strong(first_pid, ::getpid()) || first_pid == ::getpid())
      return;
    fail(ErrorCode::forked, "{} cannot be used after a fork from a process that had initialized it",
         driver_name_);
  }

 private:
  const char* driver_name_;
  std::atomic<pid_t> first_pid_ = 0;
};

}  // namespace offramp
