// The progress and error state that a stream shares with its events.
#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <memory>

#include "base/error.hpp"
#include "base/futex_event.hpp"
#include "device/device.hpp"

namespace offramp {

/// A step is issued once its host side has run, and complete once the device has also reached the
/// sequence number that was latest at that time.
class Timeline {
 public:
  explicit Timeline(std::shared_ptr<Queue> queue) : queue_{std::move(queue)} {}

  /// Constructs the timeline of a stream that has ended.
  Timeline(std::uint64_t step_count, std::uint64_t first_failed_step, std::exception_ptr error)
      // NOLINTNEXTLINE(bugprone-throw-keyword-missing): a wait throws it
      : enqueued_count_{step_count},
        issued_count_{step_count},
        first_failed_step_{first_failed_step},
        error_{std::move(error)} {}

  const std::shared_ptr<Queue>& get_queue() const { return queue_; }
  std::uint64_t get_issued_count() const { return issued_count_; }
  std::uint64_t get_enqueued_count() const { return enqueued_count_; }
  std::uint64_t enqueue() {
    const std::uint64_t step = enqueued_count_ + 1;
    enqueued_count_.store(step, std::memory_order_release);
    return step;
  }
  void check_enqueued(std::uint64_t step) const {
    if (const std::uint64_t last = enqueued_count_; step > last)
      fail(ErrorCode::bad_argument, "invalid event: step {} exceeds the last step {}", step, last);
  }
  bool has_failed() const { return first_failed_step_ != no_step; }

  void abandon() { last_abandoned_step_ = enqueued_count_.load(); }
  bool is_abandoned(std::uint64_t step) const { return step <= last_abandoned_step_; }

  /// `wake_waiters` must follow, unless the step has no event yet.
  void advance(SequenceNumber sequence_number) {
    const std::uint64_t step = issued_count_ + 1;
    sequence_numbers_[step % sequence_numbers_.size()].store(sequence_number,
                                                             std::memory_order_release);
    issued_count_.store(step, std::memory_order_release);
  }

  void wake_waiters() {
    issued_count_ += 0;  // orders the store in `advance` before the load of the sleeper count
    advanced_.notify_all();
  }

  void fail_next_step(std::exception_ptr error) {
    error_ = std::move(error);
    first_failed_step_ = issued_count_ + 1;
  }

  bool wait_until_issued(std::uint64_t step, Duration timeout) {
    return advanced_.wait([&] { return issued_count_ >= step; }, timeout);
  }

  /// With `ignores_failure`, work that failed or was skipped counts as complete.
  bool wait(std::uint64_t step, Duration timeout, bool ignores_failure = false) {
    if (issued_count_ < step) {
      const auto start = Clock::now();
      if (!wait_until_issued(step, timeout)) return false;
      timeout = std::max(Duration::zero(), timeout - (Clock::now() - start));
    }
    if (step >= first_failed_step_ && !ignores_failure) std::rethrow_exception(error_);
    // An entry is reused only after its step is seen complete, unless the stream has failed. It
    // then holds a later sequence number, and waiting for that is conservative.
    const SequenceNumber sequence_number = sequence_numbers_[step % sequence_numbers_.size()];
    const bool is_reused = issued_count_ + 1 >= step + sequence_numbers_.size();
    return (is_reused && !has_failed()) || !queue_ || queue_->wait(sequence_number, timeout);
  }

  /// Blocks until `step` is issued. Returns its sequence number, or 0 if it is known to be
  /// complete.
  SequenceNumber wait_for_sequence_number(std::uint64_t step) {
    wait_until_issued(step, infinite_timeout);
    const SequenceNumber sequence_number = sequence_numbers_[step % sequence_numbers_.size()];
    return wait(step, Duration::zero()) ? 0 : sequence_number;
  }

  /// Returns the sequence number in the entry that is reused next.
  SequenceNumber get_oldest_sequence_number() const {
    return sequence_numbers_[(issued_count_ + 2) % sequence_numbers_.size()];
  }

 private:
  static constexpr std::uint64_t no_step = ~std::uint64_t{0};

  std::shared_ptr<Queue> queue_;
  std::array<std::atomic<SequenceNumber>, Queue::depth> sequence_numbers_{};
  std::atomic<std::uint64_t> enqueued_count_ = 0;
  std::atomic<std::uint64_t> issued_count_ = 0;
  std::atomic<std::uint64_t> first_failed_step_ = no_step;
  std::atomic<std::uint64_t> last_abandoned_step_ = 0;
  std::exception_ptr error_;
  FutexEvent advanced_;
};

}  // namespace offramp
