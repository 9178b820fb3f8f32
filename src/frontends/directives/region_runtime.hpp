// The process's devices for regions, and the libgomp whose entry points they serve.
#pragma once

#include <deque>

#include "frontends/directives/target_device.hpp"
#include "frontends/directives/target_tasks.hpp"

namespace offramp::directives {

/// Thread-safe.
class RegionRuntime {
 public:
  explicit RegionRuntime(const gcc::BindRequest& request);

  int get_device_count() const { return static_cast<int>(devices_.size()); }
  const std::string& get_device_name(int number) const { return devices_[number].name; }

  /// Starts the worker on first use. `number` is below the count.
  TargetDevice& get_device(int number);

  /// Returns null if the worker has not started.
  TargetDevice* find_device(int number) { return devices_[number].device; }

  const Libgomp libgomp;
  const bool is_mandatory;  ///< by OMP_TARGET_OFFLOAD
  LibraryRegistry libraries;
  TargetTasks tasks{libgomp, libraries};

 private:
  struct DeviceSlot {
    std::string name;
    std::mutex mutex{};
    std::atomic<TargetDevice*> device = nullptr;
  };

  std::deque<DeviceSlot> devices_;
};

/// Set before any entry point is bound. Never destroyed, because exit handlers may have regions.
inline constinit RegionRuntime* region_runtime = nullptr;

}  // namespace offramp::directives
