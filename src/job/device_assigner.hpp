// Assigns a node's devices to the ranks of an MPI job.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/process.hpp"
#include "base/socket.hpp"
#include "device/gpu_affinity.hpp"
#include "job/request.hpp"
#include "job/settings.hpp"

namespace offramp {

class DeviceAssigner {
 public:
  DeviceAssigner() = default;
  DeviceAssigner(const DeviceAssigner&) = delete;
  DeviceAssigner& operator=(const DeviceAssigner&) = delete;
  ~DeviceAssigner();

  /// Starts the driver in another process, if the GPUs are not known. Returns a descriptor that is
  /// readable once `get_gpus` no longer has to wait for it, or -1 if they are known.
  int start_survey();

  /// Returns the visible GPUs by ordinal. The first call waits for the survey.
  const std::vector<GpuAffinity>& get_gpus();

  /// Returns the cores for a GPU's server, which must not inherit the starting rank's affinity.
  CpuAllocation get_near_cores(int ordinal);

  /// Balances rank counts per device to within one, and prefers a GPU near the rank's `cores`.
  DeviceMask assign_devices(const JobSettings& settings, const MpiRankInfo& rank_info,
                            const CpuAllocation& cores);

  /// Whether all of `devices` are known to give bitwise identical results.
  bool are_interchangeable(std::span<const DeviceName> devices);

 private:
  struct DeviceSlot {
    std::size_t index;
    Socket socket;
  };

  std::optional<DeviceSlot> claim_slot(std::span<const DeviceName> devices,
                                       const MpiRankInfo& rank_info, const CpuAllocation& cores);

  Socket survey_socket_;
  std::optional<Process> survey_;
  std::optional<std::vector<GpuAffinity>> gpus_;
  std::map<std::pair<std::uint64_t, int>, DeviceSlot> slots_;  // by job id and local rank
};

}  // namespace offramp
