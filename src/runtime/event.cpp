#include "runtime/event.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/timeline.hpp"

namespace offramp {

bool Event::wait(Duration timeout) const { return !timeline_ || timeline_->wait(step_, timeout); }

bool Event::has_ended() const noexcept try {
  return !timeline_ || timeline_->wait(step_, Duration::zero(), true);
} catch (const std::exception&) {
  return true;  // a failed queue runs nothing more
}

void Event::wait_for_end() const noexcept try {
  if (timeline_) timeline_->wait(step_, infinite_timeout, true);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

void Event::wait_for_host_work() const noexcept {
  if (timeline_ && !timeline_->is_abandoned(step_)) wait_for_end();
}

Event Event::wait_and_detach() const {
  wait_for_end();
  std::exception_ptr error;
  const auto has_succeeded = [&](std::uint64_t step) {
    try {
      return get_event_at(step).wait();
    } catch (const std::exception&) {
      error = std::current_exception();
      return false;
    }
  };
  if (has_succeeded(step_)) return {};
  const auto steps = std::views::iota(std::uint64_t{1}, step_);
  const std::uint64_t succeeded_count =
      std::ranges::partition_point(steps, has_succeeded) - steps.begin();
  return {std::make_shared<Timeline>(step_, succeeded_count + 1, error), step_};
}

Event Event::get_event_at(std::uint64_t step) const {
  if (!timeline_) return {};
  timeline_->check_enqueued(step);
  return {timeline_, step};
}

Event StreamTail::get_last_event() const {
  auto timeline = timeline_.lock();
  const std::uint64_t step = timeline ? timeline->get_enqueued_count() : 0;
  return {std::move(timeline), step};
}

}  // namespace offramp
