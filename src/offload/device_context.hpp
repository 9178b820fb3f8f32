// A device's context, and the streams on which its calls run.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/residency/resident_cache.hpp"

namespace offramp {

/// Three streams where transfers can overlap with compute, and one where they cannot.
class StreamSet {
 public:
  explicit StreamSet(Context& context) : compute_{context} {
    if (context.get_info().shares_host) return;
    upload_.emplace(context);
    download_.emplace(context);
  }

  struct Streams {
    Stream& upload;
    Stream& compute;
    Stream& download;
  };

  /// A single step has nothing to overlap, and is faster on one stream than across three.
  Streams get_streams(bool has_several_steps) {
    if (!has_several_steps || !upload_ || !download_) return {compute_, compute_, compute_};
    return {*upload_, compute_, *download_};
  }

  void drain() noexcept {
    const Streams streams = get_streams(true);
    streams.upload.drain();
    streams.compute.drain();
    streams.download.drain();
  }

 private:
  Stream compute_;
  std::optional<Stream> upload_;
  std::optional<Stream> download_;
};

/// An open device. Concurrent calls each acquire their own `StreamSet`.
class DeviceContext {
 public:
  DeviceContext(std::unique_ptr<Device> device, ContextLimits limits, ProcessResources& resources,
                DeviceCounters& counters)
      : context_{std::move(device), limits, resources, counters} {}

  Context& get_context() { return context_; }
  ResidentCache& get_resident_cache() { return resident_cache_; }

  std::unique_ptr<StreamSet> acquire_streams() {
    std::unique_lock lock{mutex_};
    if (idle_stream_sets_.empty()) {
      lock.unlock();
      return std::make_unique<StreamSet>(context_);
    }
    auto stream_set = std::move(idle_stream_sets_.back());
    idle_stream_sets_.pop_back();
    return stream_set;
  }

  /// `stream_set` must be drained and must not have failed.
  void release_streams(std::unique_ptr<StreamSet> stream_set) {
    const std::lock_guard lock{mutex_};
    idle_stream_sets_.push_back(std::move(stream_set));
  }

 private:
  Context context_;
  ResidentCache resident_cache_{context_};
  std::mutex mutex_;
  std::vector<std::unique_ptr<StreamSet>> idle_stream_sets_;
};

}  // namespace offramp
