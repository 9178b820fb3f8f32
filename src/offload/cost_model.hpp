// Estimates how long a call takes on the host, and a plan on devices. It times nothing.
#pragma once

#include <span>
#include <vector>

#include "offload/performance_profile.hpp"

namespace offramp {

/// What one stage of a plan does. Stages run one after the other.
struct Workload {
  WorkItems device_work{};
  WorkItems host_work{};
  TransferBytes transfers;
  double operand_bytes = 0;     ///< that the launches read or write in all
  double host_bytes = 0;        ///< that the host scans or copies, beyond the transfers
  double round_trip_count = 0;  ///< each costs `Latencies::call_seconds`
  double task_count = 1;        ///< one task's transfers overlap with another's launches
  double buffer_bytes = 0;      ///< of shared or pinned host memory, allocated on first use
};

struct DeviceModel {
  PerformanceProfile profile;
  DeviceInfo info;
  std::uint64_t device_bytes;         ///< the most that one call may use
  std::uint64_t result_buffer_bytes;  ///< the same, of pinned memory
};

struct CostModel {
  PerformanceProfile host;
  int copy_thread_count;
  std::vector<DeviceModel> devices;  ///< that share the call
};

struct CostEstimate {
  double seconds = 0;        ///< infinite if the devices lack a routine
  double setup_seconds = 0;  ///< more, if the devices have not run yet
};

CostEstimate estimate_cost(const CostModel& model, std::span<const Workload> stages);

/// Returns a lower bound on the cost of every plan for `call`, without building one.
double estimate_min_seconds(const CostModel& model, const MathCall& call);

/// The margin covers the model's errors.
constexpr bool exceeds_min_speedup(double device_seconds, double host_seconds) {
  return device_seconds * 1.3 < host_seconds;
}

}  // namespace offramp
