// Implements a queue on a CUDA stream.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "device/cuda/libraries.hpp"

namespace offramp::cuda {

/// A stream with its handles and events.
struct StreamResources {
  CUstream stream = nullptr;
  std::optional<Cublas> cublas;
  std::optional<Cusolver> cusolver;
  std::array<CUevent, Queue::depth> events{};
};

// Streams are reused and never destroyed, because destruction waits for every kernel on the GPU.
class StreamPool {
 public:
  StreamResources& acquire_stream(const Gpu& gpu) {
    const std::lock_guard lock{mutex_};
    if (idle_streams_.empty()) {
      CUstream stream = nullptr;
      const auto driver = gpu.make_current();
      driver->check(driver->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
      return streams_.emplace_back(stream);
    }
    StreamResources& resources = *idle_streams_.back();
    idle_streams_.pop_back();
    return resources;
  }

  void release_stream(StreamResources& resources) {
    const std::lock_guard lock{mutex_};
    idle_streams_.push_back(&resources);
  }

 private:
  std::mutex mutex_;
  std::deque<StreamResources>& streams_ = *new std::deque<StreamResources>;
  std::vector<StreamResources*> idle_streams_;
};

std::unique_ptr<Queue> create_device_queue(const Gpu& gpu, Libraries& libraries,
                                           StreamPool& stream_pool);

}  // namespace offramp::cuda
