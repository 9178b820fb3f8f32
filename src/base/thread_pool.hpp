// Runs the iterations of a loop in parallel.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

#include "base/futex_event.hpp"

namespace offramp {

class ThreadPool {
 public:
  /// `thread_count` includes the caller of `for_each`, which also runs tasks.
  ThreadPool(const char* name, int thread_count);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  std::size_t size() const { return workers_.size() + 1; }

  /// Runs `task(0)` to `task(count - 1)`, which must not throw, and waits for all. Thread-safe.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& task);

 private:
  /// Lock-free: contention of sixteen threads on a mutex takes longer than a copy.
  struct alignas(128) Batch {
    std::atomic<std::ptrdiff_t> unclaimed_count = 0;
    const std::function<void(std::size_t)>* task = nullptr;
    std::size_t count = 0;
    std::atomic<bool> is_in_use = false;
    alignas(128) std::atomic<std::size_t> unfinished_count = 0;
  };

  void run_worker();
  void run_batch(Batch& batch);

  std::array<Batch, 8> batches_;
  std::atomic<bool> stopping_ = false;
  FutexEvent work_arrived_;
  FutexEvent batch_finished_;
  std::vector<std::jthread> workers_;
};

}  // namespace offramp
