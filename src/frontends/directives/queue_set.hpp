// OpenACC's async queues, with the ordering of CUDA streams that GCC and its users assume.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "frontends/directives/region_device.hpp"

namespace offramp::directives {

/// Special values of OpenACC's `async` argument.
inline constexpr int default_queue = -1;
inline constexpr int no_queue = -2;

struct Queue {
  struct Download {
    const char* start;
    const char* end;
    Event done;
  };

  Stream stream;
  std::deque<Download> downloads{};  ///< possibly incomplete
};

/// The queues of one device. Thread-safe.
class QueueSet {
 public:
  explicit QueueSet(RegionDevice& device) : device_{device} {}

  /// Creates the queue if it is new. Returns null for `no_queue`.
  Queue* get_queue(int async);

  /// Makes `waiter`, or the host if that is `no_queue`, wait for the work so far on `async`.
  void wait_for_queue(int async, int waiter);
  void wait_for_all(int waiter = no_queue);

  bool is_queue_idle(int async) { return are_done(record_queue(async)); }
  bool are_all_idle() { return are_done(record_all()); }

  /// Reads a small source immediately if possible: GCC passes firstprivate values this way.
  void upload(const Queue& queue, std::uintptr_t to, const void* from, std::size_t bytes);
  Event download(Queue& queue, void* to, std::uintptr_t from, std::size_t bytes);

  /// Keeps `memory` until the work so far on all queues is complete.
  void retain_memory(std::vector<DeviceMemory> memory);

  /// Frees the retained memory whose work is complete.
  void free_unused_memory();

 private:
  struct RetainedMemory {
    std::vector<DeviceMemory> memory;
    std::vector<Event> last_uses;
  };

  static bool are_done(const std::vector<Event>& events);
  std::vector<Event> record_queue(int async);
  std::vector<Event> record_all();
  void wait_for_events(const std::vector<Event>& events, int waiter);
  bool has_pending_download(const char* start, const char* end);

  RegionDevice& device_;
  std::mutex mutex_;
  std::map<int, Queue> queues_;
  std::atomic<bool> has_queues_ = false;
  std::deque<RetainedMemory> retained_;
};

}  // namespace offramp::directives
