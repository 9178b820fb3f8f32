// Admits allocations by the job's memory limit and the physical pool's available memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "device/device.hpp"
#include "runtime/memory_usage_table.hpp"

namespace offramp {

/// The physical memory behind a device's buffers.
struct PoolState {
  PoolName name;
  std::uint64_t total_bytes = 0;
  std::uint64_t available_bytes = 0;
  std::uint64_t safe_bytes = 0;  ///< `available_bytes` minus a margin and pending reservations
  std::string limiting_cgroup;
};

inline constexpr PoolName host_pool{"host"};

PoolName get_pool_name(const DeviceInfo& info, MemorySpace space);
PoolState read_host_pool(const MemoryUsageTable& memory_usage,
                         const std::filesystem::path& root = "/");
PoolState read_pool(const MemoryUsageTable& memory_usage, Device& device, MemorySpace space);

struct JobMemoryLimit {
  std::uint64_t job_id = 0;  ///< processes with the same id share the limit
  std::uint64_t bytes = unlimited;
};

/// Allocates from one memory space of one device. Must outlive its buffers.
class Budget {
 public:
  /// `peak`, if not null, tracks the maximum bytes that the job has held.
  Budget(MemoryUsageTable& memory_usage, Device& device, MemorySpace space,
         JobMemoryLimit job_limit = {}, std::atomic<std::uint64_t>* peak = nullptr);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget() { entry_.is_open = false; }

  std::uint64_t get_limit() const { return limit_; }
  std::uint64_t get_max_buffer_bytes() const { return max_buffer_bytes_; }
  std::uint64_t get_held_bytes() const { return entry_.reserved_bytes; }
  std::uint64_t get_job_held_bytes() const;

  /// Returns null if `bytes`, plus the `untouched_output_bytes` that the caller's non-resident
  /// arrays will need, are not available now. Retrying signals other processes to free memory and
  /// keeps the caller's queue position. Throws `out_of_memory` on timeout.
  std::unique_ptr<Buffer> try_allocate(std::uint64_t bytes,
                                       std::uint64_t untouched_output_bytes = 0);

  /// Tells waiting processes that this one may hold memory for longer than a call.
  void mark_persistent() { entry_.is_persistent = true; }

  /// Whether `try_allocate` would succeed immediately.
  bool can_allocate(std::uint64_t bytes, std::uint64_t untouched_output_bytes);

  /// For the message that the job's other processes hold it.
  std::string describe_held_memory() const;

  /// Whether another budget is waiting for memory in the same pool.
  bool has_waiters() const;

  /// Whether the program could soon need this budget's memory, as of the last `read_state`.
  bool is_under_pressure() const { return is_under_pressure_; }

  /// Calls `read_state`, unless pressure cannot have arisen since the last call.
  void poll_pressure();
  PoolState read_state();

 private:
  class AccountedBuffer;
  enum class LimitingFactor : std::uint8_t { none, other_ranks, pool };

  LimitingFactor find_limiting_factor(std::uint64_t requested_bytes,
                                      std::uint64_t untouched_output_bytes);
  bool is_first_in_queue() const;
  bool will_other_ranks_release() const;
  void wait_or_throw(LimitingFactor factor, std::uint64_t bytes);

  MemoryUsageTable& memory_usage_;
  Device& device_;
  MemorySpace space_;
  std::uint64_t limit_;
  std::uint64_t max_buffer_bytes_;
  std::atomic<std::uint64_t>* peak_;
  MemoryUsageEntry& entry_;
  bool is_under_pressure_ = false;
  Clock::time_point next_poll_time_;
  Clock::time_point last_timeout_;
  LimitingFactor last_factor_ = LimitingFactor::none;
  Clock::time_point timer_start_;  ///< of the wait for `last_factor_`
};

}  // namespace offramp
