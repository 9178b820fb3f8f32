#include "runtime/staging_ring.hpp"

#include <unistd.h>

#include <thread>

#include "base/error.hpp"

namespace offramp {
namespace {

/// Slots start in mid-page. A copy is up to three times slower if the destination's page offset is
/// just above the source's, as for a socket buffer after a header has been written.
constexpr std::uint64_t first_offset = 2 * KiB;

}  // namespace

StagingRing::Slot::~Slot() {
  if (ring_ == nullptr) return;
  const std::lock_guard lock{ring_->mutex_};
  ring_->free_slots_.push_back(std::move(state_));
  ring_->slot_released_.notify_one();
}

void StagingRing::Slot::record_use(std::shared_ptr<Queue> queue, SequenceNumber sequence_number) {
  state_.queue = std::move(queue);
  state_.sequence_number = sequence_number;
}

void StagingRing::Slot::wait() const {
  if (state_.queue) state_.queue->wait(state_.sequence_number, infinite_timeout);
}

StagingRing::StagingRing(Budget& budget, std::uint64_t bytes)
    : budget_{budget}, slot_bytes_{round_up(bytes / slot_count, 4 * KiB)} {
  for (std::uint64_t slot = 0; slot < slot_count; ++slot)
    free_slots_.push_back({first_offset + (slot * slot_bytes_)});
}

bool StagingRing::fits_in_cache() const {
  // AMD reports the sum over chiplets, which do not share their caches.
  static const long cache_bytes = __builtin_cpu_is("intel") ? ::sysconf(_SC_LEVEL3_CACHE_SIZE) : 0;
  return std::cmp_less_equal(2 * slot_count * slot_bytes_, cache_bytes);
}

StagingRing::Slot StagingRing::acquire() {
  std::unique_lock lock{mutex_};
  slot_released_.wait(lock, [&] { return !free_slots_.empty(); });
  return acquire_oldest(std::move(lock));
}

std::optional<StagingRing::Slot> StagingRing::try_acquire() {
  std::unique_lock lock{mutex_};
  if (free_slots_.empty()) return std::nullopt;
  return acquire_oldest(std::move(lock));
}

StagingRing::Slot StagingRing::acquire_oldest(std::unique_lock<std::mutex> lock) {
  while (!memory_) {
    memory_ = budget_.try_allocate(first_offset + (slot_bytes_ * slot_count));
    if (!memory_) std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  Slot slot{*this, std::move(free_slots_.front())};
  free_slots_.pop_front();
  lock.unlock();
  try {
    slot.wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The error belongs to the slot's previous user. Its queue has stopped, so the slot is free.
  }
  slot.record_use(nullptr, 0);
  return slot;
}

}  // namespace offramp
