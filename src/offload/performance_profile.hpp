// How fast the host or a device runs each routine: peak rates, scaled by a table of efficiencies.
#pragma once

#include "device/device.hpp"
#include "offload/work_item.hpp"

namespace offramp {

struct PerformanceProfile {
  /// Takes the built-in efficiencies of the backend and library that `rates` names.
  explicit PerformanceProfile(const HardwareRates& rates);

  /// The same for a device of `backend` that `host_thread_count` threads copy to.
  PerformanceProfile(const HardwareRates& rates, const Backend& backend, int host_thread_count);

  /// Assumes that `count` ranks make equal calls at once, and that their work is serialized.
  void share_among(int count);

  /// Excludes transfers. Infinite if the library lacks a routine.
  double estimate_seconds(const WorkItems& items) const;

  /// The inverse: returns the efficiency at which `item` takes `seconds`.
  double infer_efficiency(const WorkItem& item, double seconds) const;

  HardwareRates hardware;
  const EfficiencyTable* efficiencies;  ///< null for an infinitely fast device
  Latencies latencies;
  double transfer_rate = 0;  ///< bytes per second, from or to pageable memory
  int rank_count = 1;
};

/// Returns the bytes per second that `thread_count` threads copy or scan.
double estimate_copy_rate(int thread_count);

}  // namespace offramp
