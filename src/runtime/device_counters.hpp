// Transfer, kernel and memory counters of one device, for the report. Needs no libc.
#pragma once

#include <atomic>
#include <cstdint>

namespace offramp {

struct DeviceCounters {
  std::atomic<std::uint64_t> device_code;  ///< encoded DeviceName; 0 if the work is not reported
  std::atomic<std::uint64_t> bytes_to;
  std::atomic<std::uint64_t> bytes_from;
  std::atomic<std::uint64_t> bytes_reused_by_tracking;  ///< instead of being uploaded again
  std::atomic<std::uint64_t> bytes_reused_by_hash;
  std::atomic<std::uint64_t> kernel_count;
  std::atomic<std::uint64_t> peak_bytes;    ///< held by the whole job on this device
  std::atomic<std::uint64_t> budget_bytes;  ///< maximum available to a process at its start
};

}  // namespace offramp
