// Caches the buffers of one budget for reuse.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "device/device.hpp"
#include "runtime/budget.hpp"

namespace offramp {

/// Frees idle buffers after a timeout, or as soon as the program or another process needs memory.
class Pool {
  struct BlockDeleter {
    Pool* pool;
    void operator()(Buffer* buffer) const { pool->release_block(std::unique_ptr<Buffer>{buffer}); }
  };

 public:
  /// Returns to the pool on destruction, so no work may still be using it.
  using Block = std::unique_ptr<Buffer, BlockDeleter>;

  /// The total of all blocks stays within `get_working_limit`, but a single block may exceed it.
  Pool(Budget& budget, std::uint64_t limit);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// Returns the memory limit in bytes for work that can be split. One block can be that large.
  std::uint64_t get_working_limit() const;

  /// Maximum block size in bytes: the smaller of the job's limit and the device's buffer limit.
  std::uint64_t get_max_block_bytes() const {
    return std::min(budget_.get_limit(), budget_.get_max_buffer_bytes());
  }

  /// Returns a buffer of at least `bytes`. Blocks while other blocks fill the limit, so a caller
  /// should acquire all its memory in one call. Throws `out_of_memory`. For
  /// `untouched_output_bytes`, see `Budget::try_allocate`.
  Block acquire_block(std::uint64_t bytes, std::uint64_t untouched_output_bytes = 0);

  /// Returns a long-lived buffer, only slightly larger than `bytes`. Only the budget limits it, and
  /// it never waits for this pool's other blocks. Throws `out_of_memory`.
  Block acquire_persistent_block(std::uint64_t bytes);

  /// Returns null instead of waiting. It evicts retained blocks if it must.
  Block try_acquire_block(std::uint64_t bytes);

  /// Keeps a block's contents until memory is needed for anything else, or it is idle for too long.
  /// Returns a nonzero id, for which `reclaim_block` returns the block or, after that, null.
  std::uint64_t retain_block(Block block);
  Block reclaim_block(std::uint64_t id);
  bool is_retained(std::uint64_t id);

  /// Reads the current state. `safe` is the most that `acquire_persistent_block` could allocate.
  PoolState read_state();

  /// Returns the job's limit on the total of all blocks.
  std::uint64_t get_job_limit() const { return budget_.get_limit(); }

  std::uint64_t get_held_bytes() const { return budget_.get_held_bytes(); }

  /// No buffer is freed while the returned guard exists. Freeing on a GPU waits for all kernels,
  /// and so would deadlock with a kernel that waits for the host.
  std::shared_ptr<void> suspend_freeing();

 private:
  struct RetainedBlock {
    std::unique_ptr<Buffer> buffer;
    Clock::time_point last_use;
  };

  bool has_room(std::uint64_t bytes, std::uint64_t untouched_output_bytes);
  void evict_retained(std::uint64_t bytes, std::uint64_t untouched_output_bytes);
  void check_fits_one_buffer(std::uint64_t bytes) const;
  void free_idle();
  void trim_idle(std::uint64_t max_bytes);
  void release_block(std::unique_ptr<Buffer> buffer);
  std::unique_ptr<Buffer> acquire_idle_block(std::uint64_t min_bytes,
                                             std::uint64_t max_bytes = unlimited);
  bool should_free_idle() const;
  void run_sweeper();

  Budget& budget_;
  std::uint64_t limit_;

  std::mutex mutex_;
  std::condition_variable block_released_;
  std::condition_variable sweeper_needed_;
  std::vector<std::unique_ptr<Buffer>> idle_blocks_;
  std::map<std::uint64_t, RetainedBlock> retained_blocks_;  ///< the least recently used first
  std::uint64_t last_retained_id_ = 0;
  std::uint64_t next_ticket_ = 0;
  std::uint64_t serving_ticket_ = 0;
  Clock::time_point last_use_;
  int suspension_count_ = 0;
  bool is_sweeper_asleep_ = false;
  bool stopping_ = false;
  std::jthread sweeper_;
};

}  // namespace offramp
