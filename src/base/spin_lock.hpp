// A lock for very short critical sections: one atomic operation, where a mutex needs two.
#pragma once

#include <atomic>
#include <thread>

namespace offramp {

class SpinLock {
 public:
  void lock() {
    // Sleep after many attempts, or a lower-priority owner might never run.
    for (int attempt = 0; is_locked_.exchange(true, std::memory_order_acquire); ++attempt) {
      attempt < 100 ? std::this_thread::yield()
                    : std::this_thread::sleep_for(std::chrono::microseconds{20});
    }
  }

  void unlock() { is_locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_locked_ = false;
};

}  // namespace offramp
