#include "offload/cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace offramp {
namespace {

/// Bytes per second, for memory that is shared or pinned for the first time.
constexpr double allocation_rate = 2e9;

/// Several devices as one. They share the host's memory bandwidth, so the slowest link counts.
struct CombinedDevices {
  explicit CombinedDevices(std::span<const DeviceModel> devices) {
    for (const DeviceModel& device : devices) {
      const Latencies& latencies = device.profile.latencies;
      transfer_rate = std::min(transfer_rate, device.profile.transfer_rate);
      call_seconds = std::max(call_seconds, latencies.call_seconds);
      start_seconds += latencies.start_seconds + latencies.compile_seconds;
      uses_host_cores &= device.info.shares_host || device.info.compiles_for_host;
    }
  }

  double transfer_rate = HUGE_VAL;
  double call_seconds = 0;
  double start_seconds = 0;
  bool uses_host_cores = true;
};

double estimate_compute_seconds(const CostModel& model, const WorkItems& work) {
  double calls_per_second = 0;
  for (const DeviceModel& device : model.devices)
    calls_per_second += 1 / device.profile.estimate_seconds(work);
  return 1 / calls_per_second;
}

}  // namespace

CostEstimate estimate_cost(const CostModel& model, std::span<const Workload> stages) {
  const CombinedDevices devices{model.devices};
  const auto device_count = static_cast<double>(model.devices.size());
  CostEstimate cost;
  for (const Workload& stage : stages) {
    const double compute = estimate_compute_seconds(model, stage.device_work) * device_count /
                           std::min(stage.task_count, device_count);
    const double transfer =
        (stage.transfers.upload + stage.transfers.download) / devices.transfer_rate;
    if (devices.uses_host_cores) {  // nothing overlaps, and thin calls are bound by memory
      cost.seconds += std::max(compute, stage.operand_bytes / devices.transfer_rate) + transfer;
    } else {
      cost.seconds += std::max(compute, transfer) +
                      (std::min(compute, transfer) / std::min(stage.task_count, 3.0));
    }
    cost.seconds += model.host.estimate_seconds(stage.host_work) +
                    (stage.host_bytes / estimate_copy_rate(model.copy_thread_count)) +
                    (stage.round_trip_count * devices.call_seconds);
    cost.setup_seconds =
        std::max(cost.setup_seconds,
                 devices.start_seconds + (stage.buffer_bytes * device_count / allocation_rate));
  }
  return cost;
}

double estimate_min_seconds(const CostModel& model, const MathCall& call) {
  const CombinedDevices devices{model.devices};
  const auto [upload, download] = count_transfer_bytes(call);
  // A plan may use other routines: a substitute, stages, or level 3 where LAPACK is missing.
  const auto* lapack = std::get_if<LapackCall>(&call);
  const bool has_alternatives = lapack != nullptr && (lapack->get_kind() >= ProblemKind::least_squares ||
                                                      lapack->get_family() == Family::geqp3);
  const double compute = has_alternatives ? 0 : estimate_compute_seconds(model, list_work(call));
  return devices.call_seconds + std::max((upload + download) / devices.transfer_rate,
                                         std::isfinite(compute) ? compute : 0);
}

}  // namespace offramp
