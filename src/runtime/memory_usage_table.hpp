// Tracks the memory that each of this user's processes on this node holds in each pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "base/fixed_string.hpp"

namespace offramp {

using PoolName = FixedString<48>;

/// One process's usage of one pool. Only its owner writes to it.
struct MemoryUsageEntry {
  std::atomic<bool> is_open;
  PoolName pool;
  std::uint64_t account_id;                    ///< equal ids share a job's limit; 0 for none
  bool is_untracked;                           ///< not counted by cgroups
  std::atomic<bool> is_persistent;             ///< the memory may be held for longer than a call
  std::atomic<std::uint64_t> reserved_bytes;   ///< allocated, or about to be
  std::atomic<std::uint64_t> committed_bytes;  ///< the part that system counters already show
  std::atomic<std::int64_t> wait_start_time;   ///< in ns; 0 if not waiting for memory
  std::atomic<std::int64_t> last_request_time;
};

/// A shared-memory table that has no file and is freed with its last user. No lock outlives its
/// owner: when a process is killed or calls exec, its entries expire.
class MemoryUsageTable {
 public:
  MemoryUsageTable();
  MemoryUsageTable(const MemoryUsageTable&) = delete;
  MemoryUsageTable& operator=(const MemoryUsageTable&) = delete;
  ~MemoryUsageTable();

  /// Returns a new entry. Clear its `is_open` to close it.
  MemoryUsageEntry& open(PoolName pool, std::uint64_t account_id, bool is_untracked);

  /// Calls `visit(entry, pid)` for each open entry of each live process.
  void for_each(const std::function<void(const MemoryUsageEntry&, int)>& visit) const;

 private:
  struct ProcessSlot;
  struct Table;

  Table* table_;
  ProcessSlot* own_slot_ = nullptr;
  mutable std::mutex open_mutex_;
  std::promise<void> close_promise_;
  std::jthread liveness_thread_;
};

}  // namespace offramp
