// Waits for a condition that another thread or process makes true.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/units.hpp"

namespace offramp {

/// Waiters spin briefly, then sleep on a futex. Valid in zero-initialized shared memory. The
/// condition must use seq_cst loads, and its writer must call `notify_all` after the store.
class FutexEvent {
 public:
  void notify_all() {
    if (sleeper_count_ != 0) wake_all();
  }

  /// Returns false if `timeout` expires before `condition` is true.
  template <class Condition>
  bool wait(const Condition& condition, Duration timeout = infinite_timeout) {
    if (condition()) return true;
    if (timeout <= Duration::zero()) return false;
    const bool is_spinning = should_spin();
    const auto spin_briefly = [&] {
      for (int iteration = 0; iteration < spins_per_clock_read; ++iteration) {
        _mm_pause();
        if (condition()) return true;
      }
      return false;
    };
    bool is_met = is_spinning && spin_briefly();
    const auto start = is_met ? Clock::time_point{} : Clock::now();
    while (is_spinning && !is_met && Clock::now() - start < std::min(timeout, max_spin_time)) {
      is_met = spin_briefly();
    }
    if (is_spinning) record_spin(is_met);
    if (is_met) return true;
    for (Duration elapsed{}; elapsed < timeout; elapsed = Clock::now() - start) {
      const std::uint32_t wake_count = wake_count_;
      ++sleeper_count_;
      if (!condition()) sleep(wake_count, timeout - elapsed);
      --sleeper_count_;
      if (condition()) return true;
    }
    return false;
  }

 private:
  /// Exceeds the wake-up latency, so that two sleeping peers can return to spinning.
  static constexpr Duration max_spin_time = std::chrono::microseconds{30};

  /// A clock read takes as long as a fast reply.
  static constexpr int spins_per_clock_read = 32;

  // On oversubscribed cores, spinning only delays the peer, so each failed spin makes more waits
  // skip spinning. Yielding instead would cost whole time slices.
  bool should_spin() {
    const std::uint32_t remaining = waits_without_spin_.load(std::memory_order_relaxed);
    if (remaining > 0) waits_without_spin_.store(remaining - 1, std::memory_order_relaxed);
    return remaining == 0;
  }

  void record_spin(bool succeeded) {
    const std::uint32_t previous_count = failed_spin_count_.load(std::memory_order_relaxed);
    if (succeeded && previous_count == 0) return;
    const std::uint32_t failure_count = succeeded ? 0 : std::min(previous_count + 1, 8U);
    failed_spin_count_.store(failure_count, std::memory_order_relaxed);
    waits_without_spin_.store((1U << failure_count) / 4, std::memory_order_relaxed);
  }

  void wake_all();
  void sleep(std::uint32_t expected_wake_count, Duration timeout);

  std::atomic<std::uint32_t> wake_count_ = 0;
  std::atomic<std::uint32_t> sleeper_count_ = 0;
  std::atomic<std::uint32_t> failed_spin_count_ = 0;
  std::atomic<std::uint32_t> waits_without_spin_ = 0;
};

}  // namespace offramp
