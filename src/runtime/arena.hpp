// Allocates user-owned device memory of any size, which may be released with work in flight.
#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/stream.hpp"

namespace offramp {

class Arena;

/// A range of a buffer. Keep it alive until the work that uses it is enqueued: its memory is then
/// reused only after that work completes.
class Allocation {
 public:
  /// `memory` owns the range and prevents its reuse.
  Allocation(Arena& arena, Region region, std::uint64_t bytes, std::shared_ptr<void> memory)
      : arena_{arena}, region_{region}, bytes_{bytes}, memory_{std::move(memory)} {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  std::uint64_t get_bytes() const { return bytes_; }
  std::uint64_t get_address() const { return region_.buffer.get_address() + region_.offset; }
  Region get_region(std::uint64_t offset = 0, std::uint64_t pitch = 0) const {
    return {region_.buffer, region_.offset + offset, pitch};
  }
  Location get_location() const { return region_.buffer.at(region_.offset); }

  void record_use(const Stream& stream) {
    if (last_stream_id_.load(std::memory_order_acquire) != stream.get_tail().get_stream_id())
      add_use(stream, 0);
  }

  /// Like `record_use`, for work up to `transfer` that also accesses host memory.
  void record_transfer(const Stream& stream, const Event& transfer) {
    add_use(stream, transfer.get_step());
  }

  void wait_for_transfers();

 private:
  struct Use {
    StreamTail stream;
    std::uint64_t last_transfer;
  };

  void add_use(const Stream& stream, std::uint64_t transfer);

  Arena& arena_;
  Region region_;
  std::uint64_t bytes_;
  std::shared_ptr<void> memory_;
  std::atomic<std::uint64_t> last_stream_id_ = 0;
  std::mutex mutex_;
  std::vector<Use> uses_;
};

/// A range of an allocation.
struct DeviceRange {
  std::shared_ptr<Allocation> allocation;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  /// Throws `bad_argument` if `start + size` exceeds `bytes`.
  DeviceRange get_subrange(std::uint64_t start, std::uint64_t size) const;

  std::uint64_t get_address() const { return allocation ? allocation->get_address() + offset : 0; }
  Region get_region(std::uint64_t pitch = 0) const { return allocation->get_region(offset, pitch); }
  Location get_location() const {
    return allocation ? allocation->get_location().offset_by(offset) : Location{};
  }
};

/// Must outlive its allocations, which are 256-byte aligned. Small ones share slabs.
class Arena {
 public:
  explicit Arena(Pool& pool);

  /// If memory is exhausted, waits for pending releases before it throws `out_of_memory`.
  std::shared_ptr<Allocation> allocate(std::uint64_t bytes);

  /// Like `allocate`, for use on `stream` only. May reuse memory still in use by its earlier work.
  std::shared_ptr<Allocation> allocate_on(const Stream& stream, std::uint64_t bytes);

  /// Never waits for device work, which may itself be waiting for the caller.
  std::shared_ptr<Allocation> allocate_nonblocking(std::uint64_t bytes);

  /// Frees the pending releases whose work has completed. Costs one load if there are none.
  void reclaim() {
    if (pending_release_count_ != 0) reclaim_completed(32);
  }

  /// Returns the host address of a device memory range, or null if it is not host-mapped.
  std::byte* get_host_pointer(std::uint64_t address, std::uint64_t bytes);

 private:
  friend class Allocation;

  struct Slab {
    std::shared_ptr<Buffer> block;
    std::uint64_t used_slot_count = 0;
    std::vector<std::uint64_t> free_offsets;  // if empty, the used slots are a prefix
  };
  using SlabList = std::list<Slab>;  // slabs with free slots come first

  struct PendingRelease {
    const Buffer* buffer;
    std::uint64_t offset;
    std::uint64_t bytes;
    std::shared_ptr<void> memory;
    std::vector<Event> last_uses;
    std::uint64_t sole_stream_id;
  };

  std::shared_ptr<Buffer> acquire_block(std::uint64_t bytes);
  std::shared_ptr<Allocation> allocate_from_slab(std::uint64_t bytes);
  void defer_release(PendingRelease release);
  void wait_for_largest_release();
  void reclaim_completed(std::size_t max_busy_count);

  Pool& pool_;
  std::uint64_t slab_bytes_;
  std::recursive_mutex mutex_;                     // freeing a slab's last slot frees its block
  std::map<std::uint64_t, const Buffer*> blocks_;  // by address
  std::map<std::uint64_t, SlabList> slabs_;        // by size class
  std::deque<PendingRelease> pending_releases_;
  std::atomic<std::size_t> pending_release_count_ = 0;  // includes those being freed
};

}  // namespace offramp
