// A fixed-size ring of pinned memory that stages transfers of pageable data.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/budget.hpp"

namespace offramp {

/// All of a device's streams share one ring. Its memory is allocated on first use.
class StagingRing {
  struct SlotState {
    std::uint64_t offset;
    std::shared_ptr<Queue> queue;  ///< with `sequence_number`, the last copy that used the slot
    SequenceNumber sequence_number = 0;
  };

 public:
  static constexpr std::uint64_t slot_count = 12;

  /// Exclusive use of one slot. May be destroyed while the slot's copy is in flight.
  class Slot {
   public:
    Slot(StagingRing& ring, SlotState state) : ring_{&ring}, state_{std::move(state)} {}
    Slot(Slot&& other) noexcept
        : ring_{std::exchange(other.ring_, nullptr)}, state_{std::move(other.state_)} {}
    Slot& operator=(Slot&&) = delete;
    ~Slot();

    std::byte* data() const { return ring_->memory_->get_host_pointer() + state_.offset; }
    Location get_location() const { return ring_->memory_->at(state_.offset); }

    void record_use(std::shared_ptr<Queue> queue, SequenceNumber sequence_number);

    /// Waits for the copy passed to `record_use`.
    void wait() const;

   private:
    StagingRing* ring_;
    SlotState state_;
  };

  StagingRing(Budget& budget, std::uint64_t bytes);

  std::uint64_t get_slot_bytes() const { return slot_bytes_; }

  /// If true, the device can read a slot from the CPU cache, which saves two memory accesses.
  bool fits_in_cache() const;

  /// Returns the least recently released slot, after its last copy has ended.
  Slot acquire();

  /// Returns nullopt if no slot is free. For a caller that holds a slot and so must not block.
  std::optional<Slot> try_acquire();

 private:
  Slot acquire_oldest(std::unique_lock<std::mutex> lock);

  Budget& budget_;
  std::uint64_t slot_bytes_;
  std::mutex mutex_;
  std::condition_variable slot_released_;
  std::unique_ptr<Buffer> memory_;
  std::deque<SlotState> free_slots_;
};

}  // namespace offramp
