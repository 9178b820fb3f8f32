// An open device and the resources that its streams share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "base/thread_pool.hpp"
#include "device/device.hpp"
#include "runtime/budget.hpp"
#include "runtime/device_counters.hpp"
#include "runtime/pool.hpp"
#include "runtime/residency/write_tracker.hpp"
#include "runtime/staging_ring.hpp"
#include "runtime/trace.hpp"

namespace offramp {

/// Maximum host memory that Offramp adds to a process, over all devices. The rest of 512 MiB covers
/// libraries and threads.
inline constexpr std::uint64_t host_memory_limit = 448 * MiB;

struct ContextLimits {
  std::uint64_t host_bytes = host_memory_limit;  ///< this device's share of that limit
  std::uint64_t job_limit = unlimited;           ///< on device memory, for all processes
  std::uint64_t job_id = 0;                      ///< processes with the same id share `job_limit`
  int rank_count = 1;                            ///< that share the device
};

/// Returns the maximum device memory for one call, in bytes.
std::uint64_t get_working_memory_limit(bool shares_host, std::uint64_t total_bytes,
                                       ContextLimits limits);

/// Returns the maximum pinned memory for one call's results, in bytes.
std::uint64_t get_result_buffer_limit(ContextLimits limits);

/// Resources shared by all contexts of a process.
struct ProcessResources {
  /// More than 12 threads added no bandwidth on a Xeon, and took cores from the streams.
  explicit ProcessResources(int thread_count, Trace* job_trace = nullptr)
      : thread_pool{"offramp-copy", std::min(thread_count, 12)}, trace{job_trace} {}

  ThreadPool thread_pool;
  MemoryUsageTable memory_usage;
  WriteTracker write_tracker;
  Trace* trace;
};

class Context {
 public:
  /// `resources` and `counters` must outlive the context, and the context its streams and blocks.
  Context(std::unique_ptr<Device> device, ContextLimits limits, ProcessResources& resources,
          DeviceCounters& counters);

  Device& get_device() { return *device_; }
  const DeviceInfo& get_info() const { return info_; }
  ThreadPool& get_thread_pool() { return thread_pool_; }
  WriteTracker& get_write_tracker() { return write_tracker_; }
  DeviceCounters& get_counters() { return counters_; }
  Trace* get_trace() { return trace_; }
  StagingRing& get_staging_ring() { return ring_; }
  Pool& get_device_pool() { return device_pool_; }
  Pool& get_pinned_pool() { return pinned_pool_; }

  /// Pageable memory. It has no limit of its own, so a caller may hold several blocks.
  Pool& get_scratch_pool() { return scratch_pool_; }

  /// `Device::prepare`, with the latest answers cached: each is a round trip to a server.
  std::optional<std::uint64_t> query_workspace_bytes(LapackCall call);

  /// Calls `Pool::suspend_freeing` on both pools, unless the device shares host memory.
  std::array<std::shared_ptr<void>, 2> suspend_freeing();

  /// The returned queue keeps the device alive.
  std::shared_ptr<Queue> create_queue();

 private:
  std::shared_ptr<Device> device_;
  DeviceInfo info_;
  ThreadPool& thread_pool_;
  WriteTracker& write_tracker_;
  DeviceCounters& counters_;
  Trace* trace_;
  Budget device_budget_;
  Budget pinned_budget_;
  Budget ring_budget_;
  Budget scratch_budget_;
  StagingRing ring_;
  Pool device_pool_;
  Pool pinned_pool_;
  Pool scratch_pool_;
  std::mutex workspace_mutex_;
  std::deque<std::pair<LapackCall, std::optional<std::uint64_t>>> workspace_cache_;
};

}  // namespace offramp
