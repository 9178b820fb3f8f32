// Events, which mark positions in a stream.
#pragma once

#include <cstdint>
#include <memory>

#include "base/units.hpp"

namespace offramp {

class Timeline;

/// A position in a stream. Only submitting work creates one, so waits cannot form a cycle. It may
/// outlive its stream and its context. A default-constructed event is complete.
class Event {
 public:
  Event() = default;

  /// Returns false on timeout. Throws the stream's error if the work failed or was skipped.
  bool wait(Duration timeout = infinite_timeout) const;

  /// Whether the work has ended, successfully or not.
  bool has_ended() const noexcept;
  void wait_for_end() const noexcept;

  /// Waits until the work can no longer access host memory.
  void wait_for_host_work() const noexcept;

  /// Waits for the work to end, and returns an event that references no queue: a default event on
  /// success, otherwise one that reports this stream's status for this and all earlier steps.
  Event wait_and_detach() const;

  std::uint64_t get_step() const { return step_; }

  /// Returns the event at `step` of this stream. Throws `bad_argument` if it is not yet enqueued.
  Event get_event_at(std::uint64_t step) const;

 private:
  friend class Stream;
  friend class StreamTail;
  Event(std::shared_ptr<Timeline> timeline, std::uint64_t step)
      : timeline_{std::move(timeline)}, step_{step} {}

  std::shared_ptr<Timeline> timeline_;
  std::uint64_t step_ = 0;
};

/// A weak reference to a stream that yields its latest event.
class StreamTail {
 public:
  Event get_last_event() const;
  std::uint64_t get_stream_id() const { return stream_id_; }
  bool is_expired() const { return timeline_.expired(); }

 private:
  friend class Stream;
  std::weak_ptr<Timeline> timeline_;
  std::uint64_t stream_id_ = 0;  ///< unique within the process
};

}  // namespace offramp
