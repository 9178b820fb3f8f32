// The device work of one step of a construct, on an async queue or waited for.
#pragma once

#include <optional>
#include <vector>

#include "frontends/directives/queue_set.hpp"

namespace offramp::directives {

/// Work without `async` follows all queued work, so a missing `wait` is as harmless as on the host
/// or an NVIDIA GPU. A batch without work waits for nothing.
class WorkBatch {
 public:
  WorkBatch(RegionDevice& device, QueueSet& queues, int async)
      : device_{device}, queues_{queues}, queue_{queues.get_queue(async)} {}

  /// If the device is full, first waits for the memory that queued work retains.
  DeviceMemory allocate(std::size_t bytes);

  /// Frees `memory` after the batch, and all work queued before it.
  void release_memory(DeviceMemory memory);

  void upload(std::uintptr_t to, std::uintptr_t from, std::size_t bytes);
  void download(std::uintptr_t to, std::uintptr_t from, std::size_t bytes);
  void copy(std::uintptr_t to, std::uintptr_t from, std::size_t bytes);
  void fill(std::uintptr_t to, int value, std::size_t bytes);
  void write_pointer(std::uintptr_t to, std::uintptr_t value);
  void run_region(const Region& region, std::span<const std::uintptr_t> arguments);

  /// Waits for the work so far, unless it is on a queue. The batch can then take more.
  void finish();

 private:
  const Stream& get_stream();

  RegionDevice& device_;
  QueueSet& queues_;
  Queue* queue_;
  std::vector<DeviceMemory> released_;
  std::optional<Stream> stream_;  // without a queue
  Event last_event_;
  std::optional<Event> scalar_download_;
  bool has_region_ = false;
};

}  // namespace offramp::directives
