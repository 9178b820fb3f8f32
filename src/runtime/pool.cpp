#include "runtime/pool.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"

namespace offramp {
namespace {

using namespace std::chrono_literals;

constexpr Duration idle_timeout = 10s;
constexpr Duration persistent_block_timeout = 2s;
constexpr Duration sweep_interval = 20ms;

/// Kept even under memory pressure: negligible, and costly to reallocate for every small call.
constexpr std::uint64_t min_retained_bytes = 4 * MiB;

// Eight size classes per power of two, so that slowly growing calls do not allocate every time.
std::uint64_t round_up_block_size(std::uint64_t bytes) {
  return round_up(bytes, std::max(2 * MiB, std::bit_floor(bytes) / 8));
}

}  // namespace

Pool::Pool(Budget& budget, std::uint64_t limit)
    : budget_{budget},
      limit_{std::min(limit, budget.get_limit())},
      sweeper_{start_thread("offramp-pool", [this] { run_sweeper(); })} {}

Pool::~Pool() {
  const std::lock_guard lock{mutex_};
  idle_blocks_.clear();
  retained_blocks_.clear();
  stopping_ = true;
  sweeper_needed_.notify_all();
}

std::uint64_t Pool::get_working_limit() const { return std::min(limit_, get_max_block_bytes()); }

void Pool::check_fits_one_buffer(std::uint64_t bytes) const {
  if (bytes <= budget_.get_max_buffer_bytes()) return;
  fail(ErrorCode::out_of_memory, "cannot allocate {}: the device's maximum buffer size is {}",
       format_bytes(bytes), format_bytes(budget_.get_max_buffer_bytes()));
}

Pool::Block Pool::acquire_block(std::uint64_t bytes, std::uint64_t untouched_output_bytes) {
  check_fits_one_buffer(bytes);
  if (bytes > get_max_block_bytes()) {
    fail(ErrorCode::out_of_memory, "cannot allocate {}: the memory limit (--memory) is {}",
         format_bytes(bytes), format_bytes(get_max_block_bytes()));
  }
  std::unique_lock lock{mutex_};
  // FIFO order, or small requests could starve a large one.
  const std::uint64_t ticket = next_ticket_++;
  block_released_.wait(lock, [&] { return serving_ticket_ == ticket; });
  const auto advance_ticket = [](Pool* pool) {
    ++pool->serving_ticket_;
    pool->block_released_.notify_all();
  };
  const std::unique_ptr<Pool, decltype(advance_ticket)> ticket_guard{this, advance_ticket};

  if (untouched_output_bytes > 0 && !budget_.can_allocate(0, untouched_output_bytes)) {
    free_idle();
    evict_retained(0, untouched_output_bytes);
  }
  for (;; block_released_.wait_for(lock, 1ms)) {
    if (auto buffer = acquire_idle_block(bytes)) return Block{buffer.release(), {this}};
    free_idle();  // all are too small, and the new block can replace them
    evict_retained(bytes, untouched_output_bytes);
    const std::uint64_t remaining_bytes = subtract_saturating(limit_, budget_.get_held_bytes());
    if (budget_.get_held_bytes() > 0 && bytes > remaining_bytes) continue;
    const std::uint64_t rounded_bytes = std::max(
        bytes, std::min({round_up_block_size(bytes), remaining_bytes, get_max_block_bytes()}));
    const bool can_round_up =
        rounded_bytes > bytes && budget_.can_allocate(rounded_bytes, untouched_output_bytes);
    if (auto buffer =
            budget_.try_allocate(can_round_up ? rounded_bytes : bytes, untouched_output_bytes)) {
      return Block{buffer.release(), {this}};
    }
  }
}

Pool::Block Pool::acquire_persistent_block(std::uint64_t bytes) {
  check_fits_one_buffer(bytes);
  budget_.mark_persistent();
  std::unique_lock lock{mutex_};
  if (auto buffer = acquire_idle_block(bytes, bytes + (bytes / 8)))
    return Block{buffer.release(), {this}};
  trim_idle(std::max(4 * bytes, 256 * MiB));
  for (const auto start = Clock::now();; block_released_.wait_for(lock, 1ms)) {
    if (!budget_.can_allocate(bytes, 0)) {
      free_idle();
      if (auto buffer = acquire_idle_block(bytes))
        return Block{buffer.release(), {this}};  // if suspended
    }
    if (bytes > subtract_saturating(budget_.get_limit(), get_held_bytes())) {
      fail(ErrorCode::out_of_memory, "cannot allocate {}: {} of the memory limit of {} is in use",
           format_bytes(bytes), format_bytes(get_held_bytes()), format_bytes(budget_.get_limit()));
    }
    if (auto buffer = budget_.try_allocate(bytes)) return Block{buffer.release(), {this}};
    if (Clock::now() - start > persistent_block_timeout) {
      fail(ErrorCode::out_of_memory, "cannot allocate {}: the job's other processes hold {}",
           format_bytes(bytes), budget_.describe_held_memory());
    }
  }
}

Pool::Block Pool::try_acquire_block(std::uint64_t bytes) try {
  const std::lock_guard lock{mutex_};
  if (auto buffer = acquire_idle_block(bytes, bytes + (bytes / 8)))
    return Block{buffer.release(), {this}};
  std::uint64_t freeable_bytes = 0;
  for (const auto& buffer : idle_blocks_) freeable_bytes += buffer->size();
  for (const auto& [id, block] : retained_blocks_) freeable_bytes += block.buffer->size();
  const bool could_fit =
      bytes <= get_max_block_bytes() && budget_.get_held_bytes() - freeable_bytes + bytes <= limit_;
  if (!could_fit || next_ticket_ != serving_ticket_ || budget_.has_waiters()) return {};
  if (!has_room(bytes, 0)) {
    free_idle();
    evict_retained(bytes, 0);
    if (!has_room(bytes, 0)) return {};
  }
  return Block{budget_.try_allocate(bytes).release(), {this}};
} catch (const Error& error) {
  if (error.get_code() != ErrorCode::out_of_memory) throw;
  return {};
}

std::uint64_t Pool::retain_block(Block block) {
  const std::lock_guard lock{mutex_};
  last_use_ = Clock::now();
  retained_blocks_[++last_retained_id_] = {std::unique_ptr<Buffer>{block.release()}, last_use_};
  if (should_free_idle()) retained_blocks_.clear();
  block_released_.notify_all();
  if (is_sweeper_asleep_) sweeper_needed_.notify_all();
  return last_retained_id_;
}

Pool::Block Pool::reclaim_block(std::uint64_t id) {
  const std::lock_guard lock{mutex_};
  const auto node = retained_blocks_.extract(id);
  return Block{node ? node.mapped().buffer.release() : nullptr, {this}};
}

bool Pool::is_retained(std::uint64_t id) {
  const std::lock_guard lock{mutex_};
  return retained_blocks_.contains(id);
}

bool Pool::has_room(std::uint64_t bytes, std::uint64_t untouched_output_bytes) {
  return bytes <= subtract_saturating(limit_, budget_.get_held_bytes()) &&
         budget_.can_allocate(bytes, untouched_output_bytes);
}

void Pool::evict_retained(std::uint64_t bytes, std::uint64_t untouched_output_bytes) {
  while (!retained_blocks_.empty() && !has_room(bytes, untouched_output_bytes))
    retained_blocks_.erase(retained_blocks_.begin());
}

PoolState Pool::read_state() {
  const std::lock_guard lock{mutex_};
  PoolState pool = budget_.read_state();
  pool.safe_bytes = std::min(
      pool.safe_bytes, subtract_saturating(budget_.get_limit(), budget_.get_job_held_bytes()));
  for (const auto& buffer : idle_blocks_) pool.safe_bytes += buffer->size();
  return pool;
}

std::shared_ptr<void> Pool::suspend_freeing() {
  const std::lock_guard lock{mutex_};
  trim_idle(limit_ / 8);  // while suspended, idle blocks cannot be freed for other sizes
  ++suspension_count_;
  return {this, [](Pool* pool) {
            const std::lock_guard deleter_lock{pool->mutex_};
            --pool->suspension_count_;
          }};
}

void Pool::free_idle() {
  if (suspension_count_ == 0) idle_blocks_.clear();
}

void Pool::trim_idle(std::uint64_t max_bytes) {
  std::uint64_t retained_bytes = 0;
  const auto newest_evicted = std::find_if(
      idle_blocks_.rbegin(), idle_blocks_.rend(),
      [&](const auto& buffer) { return (retained_bytes += buffer->size()) > max_bytes; });
  if (suspension_count_ == 0) idle_blocks_.erase(idle_blocks_.begin(), newest_evicted.base());
}

void Pool::release_block(std::unique_ptr<Buffer> buffer) {
  const std::lock_guard lock{mutex_};
  idle_blocks_.push_back(std::move(buffer));
  last_use_ = Clock::now();
  if (should_free_idle()) free_idle();
  block_released_.notify_all();
  if (is_sweeper_asleep_) sweeper_needed_.notify_all();
}

std::unique_ptr<Buffer> Pool::acquire_idle_block(std::uint64_t min_bytes, std::uint64_t max_bytes) {
  const auto best_fit = std::ranges::min_element(idle_blocks_, {}, [&](const auto& buffer) {
    return buffer->size() >= min_bytes ? buffer->size() : unlimited;
  });
  if (best_fit == idle_blocks_.end() || (*best_fit)->size() < min_bytes ||
      (*best_fit)->size() > max_bytes)
    return nullptr;
  auto buffer = std::move(*best_fit);
  idle_blocks_.erase(best_fit);
  return buffer;
}

bool Pool::should_free_idle() const {
  return (budget_.is_under_pressure() && budget_.get_held_bytes() > min_retained_bytes) ||
         budget_.has_waiters();
}

void Pool::run_sweeper() try {
  take_private_descriptor_table();
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    // Between closely spaced calls, polling is cheaper than a wake-up.
    const auto is_empty = [&] { return idle_blocks_.empty() && retained_blocks_.empty(); };
    is_sweeper_asleep_ = is_empty() && Clock::now() - last_use_ > 5 * sweep_interval;
    if (is_sweeper_asleep_) {
      sweeper_needed_.wait(lock);
    } else {
      sweeper_needed_.wait_for(lock, sweep_interval);
    }
    if (is_empty()) continue;
    budget_.poll_pressure();
    std::erase_if(retained_blocks_, [&, should_free = should_free_idle()](const auto& entry) {
      return should_free || Clock::now() - entry.second.last_use > idle_timeout;
    });
    if (should_free_idle() || Clock::now() - last_use_ > idle_timeout) free_idle();
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): calls still free idle blocks
}

}  // namespace offramp
