// Reuses one device's idle streams across calls and threads.
#pragma once

#include <mutex>
#include <offramp/offramp.hpp>
#include <vector>

namespace offramp::worker_calls {

/// `Streams` is a Stream, or a group of them that is constructed from a Device. Thread-safe.
template <class Streams = Stream>
class StreamPool {
 public:
  Streams acquire(const Device& device) {
    const std::lock_guard lock{mutex_};
    if (idle_.empty()) return Streams{device};
    Streams streams = std::move(idle_.back());
    idle_.pop_back();
    return streams;
  }

  void release(Streams streams) {
    const std::lock_guard lock{mutex_};
    idle_.push_back(std::move(streams));
  }

 private:
  std::mutex mutex_;
  std::vector<Streams> idle_;
};

}  // namespace offramp::worker_calls
