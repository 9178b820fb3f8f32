#include "runtime/arena.hpp"

#include <algorithm>
#include <bit>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp {
namespace {

constexpr std::uint64_t alignment = 256;
constexpr std::uint64_t max_plausible_bytes = std::uint64_t{1} << 56;

/// Rounds `bytes` up to one of four size classes per power of two.
std::uint64_t get_slot_size(std::uint64_t bytes) {
  return round_up(std::max<std::uint64_t>(bytes, 1),
                  std::max(alignment, std::bit_floor(bytes) / 4));
}

}  // namespace

Allocation::~Allocation() {
  std::vector<Event> last_uses;
  for (const Use& use : uses_) {
    if (Event last = use.stream.get_last_event(); !last.has_ended())
      last_uses.push_back(std::move(last));
  }
  if (last_uses.empty()) return;
  arena_.defer_release({&region_.buffer, region_.offset, bytes_, std::move(memory_),
                        std::move(last_uses),
                        uses_.size() == 1 ? uses_.front().stream.get_stream_id() : 0});
}

void Allocation::add_use(const Stream& stream, std::uint64_t transfer) {
  const std::lock_guard lock{mutex_};
  const std::uint64_t stream_id = stream.get_tail().get_stream_id();
  auto use = std::ranges::find(uses_, stream_id,
                               [](const Use& entry) { return entry.stream.get_stream_id(); });
  if (use == uses_.end()) {
    std::erase_if(uses_, [](const Use& entry) { return entry.stream.is_expired(); });
    use = uses_.insert(uses_.end(), {stream.get_tail(), 0});
  }
  use->last_transfer = std::max(use->last_transfer, transfer);
  last_stream_id_ = stream_id;
}

void Allocation::wait_for_transfers() {
  std::unique_lock lock{mutex_};
  const std::vector<Use> uses = uses_;
  lock.unlock();
  for (const Use& use : uses)
    use.stream.get_last_event().get_event_at(use.last_transfer).wait_for_host_work();
}

DeviceRange DeviceRange::get_subrange(std::uint64_t start, std::uint64_t size) const {
  if (start > bytes || size > bytes - start) {
    fail(ErrorCode::bad_argument, "size={} at offset={} exceeds the buffer size of {} bytes", size,
         start, bytes);
  }
  return {allocation, offset + start, size};
}

// Slabs shrink with the memory limit, so that a few half-empty ones cannot exhaust it.
Arena::Arena(Pool& pool)
    : pool_{pool},
      slab_bytes_{std::min(2 * MiB, std::bit_floor(pool.get_max_block_bytes() / 64))} {}

std::shared_ptr<Allocation> Arena::allocate(std::uint64_t bytes) {
  while (true) {
    // Read before the attempt, because another thread may reclaim them.
    const bool has_pending_releases = pending_release_count_ != 0;
    try {
      return allocate_nonblocking(bytes);
    } catch (const Error& error) {
      if (error.get_code() != ErrorCode::out_of_memory || !has_pending_releases ||
          bytes > pool_.get_max_block_bytes())
        throw;
    }
    wait_for_largest_release();
  }
}

void Arena::wait_for_largest_release() {
  std::unique_lock lock{mutex_};
  std::vector<Event> events;
  if (!pending_releases_.empty())
    events = std::ranges::max_element(pending_releases_, {}, &PendingRelease::bytes)->last_uses;
  lock.unlock();
  for (const Event& event : events) event.wait_for_end();
  std::this_thread::yield();
}

std::shared_ptr<Allocation> Arena::allocate_on(const Stream& stream, std::uint64_t bytes) {
  std::shared_ptr<Allocation> allocation;
  {
    const std::lock_guard lock{mutex_};
    const auto last =
        pending_releases_.rbegin() + std::min<std::ptrdiff_t>(64, std::ssize(pending_releases_));
    const auto found =
        std::find_if(pending_releases_.rbegin(), last, [&](const PendingRelease& entry) {
          return entry.sole_stream_id == stream.get_tail().get_stream_id() &&
                 entry.bytes == bytes && entry.offset % alignment == 0;
        });
    if (found != last) {
      allocation = std::make_shared<Allocation>(*this, Region{*found->buffer, found->offset}, bytes,
                                                std::move(found->memory));
      pending_releases_.erase(std::next(found).base());
      --pending_release_count_;
    }
  }
  if (!allocation) allocation = allocate(bytes);
  allocation->record_use(stream);
  return allocation;
}

std::shared_ptr<Allocation> Arena::allocate_nonblocking(std::uint64_t bytes) {
  if (bytes >= max_plausible_bytes) {
    fail(ErrorCode::bad_argument, "invalid size of {} bytes: overflowed or negative", bytes);
  }
  reclaim();
  const auto try_allocate = [&] {
    if (get_slot_size(bytes) <= slab_bytes_ / 8) return allocate_from_slab(bytes);
    const auto block =
        acquire_block(round_up(std::max(bytes, alignment), std::min(4 * KiB, slab_bytes_)));
    return std::make_shared<Allocation>(*this, Region{*block}, bytes, block);
  };
  try {
    return try_allocate();
  } catch (const Error& error) {
    if (error.get_code() != ErrorCode::out_of_memory || pending_release_count_ == 0) throw;
    reclaim_completed(pending_release_count_);
    return try_allocate();
  }
}

std::shared_ptr<Buffer> Arena::acquire_block(std::uint64_t bytes) {
  const std::shared_ptr<Buffer> block = pool_.acquire_persistent_block(bytes);
  const std::lock_guard lock{mutex_};
  blocks_[block->get_address()] = block.get();
  return {block.get(), [this, block = block](const Buffer* buffer) mutable {
            std::unique_lock deleter_lock{mutex_};
            blocks_.erase(buffer->get_address());
            deleter_lock.unlock();
            block.reset();
          }};
}

std::shared_ptr<Allocation> Arena::allocate_from_slab(std::uint64_t bytes) {
  const std::uint64_t size = get_slot_size(bytes);
  const std::size_t slot_count = slab_bytes_ / size;
  std::unique_lock lock{mutex_};
  SlabList& slabs = slabs_[size];
  if (slabs.empty() || slabs.front().used_slot_count == slot_count) {
    lock.unlock();
    Slab new_slab{acquire_block(slab_bytes_)};
    lock.lock();
    slabs.push_front(std::move(new_slab));
  }
  const auto slab = slabs.begin();
  std::uint64_t offset = slab->used_slot_count * size;
  if (!slab->free_offsets.empty()) {
    offset = slab->free_offsets.back();
    slab->free_offsets.pop_back();
  }
  if (++slab->used_slot_count == slot_count) slabs.splice(slabs.end(), slabs, slab);

  const auto release_slot = [=, this, &slabs](void*) {
    const std::lock_guard deleter_lock{mutex_};
    slab->free_offsets.push_back(offset);
    slabs.splice(slabs.begin(), slabs, slab);
    if (--slab->used_slot_count == 0) slabs.erase(slab);
  };
  return std::make_shared<Allocation>(*this, Region{*slab->block, offset}, bytes,
                                      std::shared_ptr<void>{nullptr, release_slot});
}

void Arena::defer_release(PendingRelease release) {
  const std::lock_guard lock{mutex_};
  pending_releases_.push_back(std::move(release));
  ++pending_release_count_;
}

// Busy entries move to the back, so that one long kernel does not block the others.
void Arena::reclaim_completed(std::size_t max_busy_count) {
  std::vector<PendingRelease> completed;  // freed outside the lock
  std::unique_lock lock{mutex_};
  for (std::size_t remaining = pending_releases_.size(); remaining > 0 && max_busy_count > 0;
       --remaining) {
    const bool is_free =
        std::ranges::all_of(pending_releases_.front().last_uses, &Event::has_ended);
    if (is_free) {
      completed.push_back(std::move(pending_releases_.front()));
    } else {
      pending_releases_.push_back(std::move(pending_releases_.front()));
      --max_busy_count;
    }
    pending_releases_.pop_front();
  }
  lock.unlock();
  const std::size_t count = completed.size();
  completed.clear();
  pending_release_count_ -= count;
}

std::byte* Arena::get_host_pointer(std::uint64_t address, std::uint64_t bytes) {
  const std::lock_guard lock{mutex_};
  const auto next_block = blocks_.upper_bound(address);
  if (next_block == blocks_.begin()) return nullptr;
  const auto [start, block] = *std::prev(next_block);
  const bool fits = bytes <= block->size() && address - start <= block->size() - bytes;
  return fits && block->get_host_pointer() != nullptr
             ? block->get_host_pointer() + (address - start)
             : nullptr;
}

}  // namespace offramp
