// Wraps a cl_command_queue and tracks the completion of its commands.
//
// Only a command's own event reports its failure, so every event is kept. Events are polled,
// because drivers run callbacks late and in any order.
#pragma once

#include <deque>
#include <mutex>

#include "device/opencl/processor.hpp"

namespace offramp::opencl {

/// `wait` is thread-safe; calls to the other methods must be serialized.
class CommandQueue {
 public:
  explicit CommandQueue(const Processor& processor) : queue_{processor.create_queue()} {}
  CommandQueue(const CommandQueue&) = delete;
  CommandQueue& operator=(const CommandQueue&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the loader is open, since the queue exists
  ~CommandQueue() { get_cl().clFinish(get()); }

  cl_command_queue get() const { return queue_.get(); }

  /// Calls one of the clEnqueue functions. `arguments` lie between the queue and the wait list.
  template <class Function, class... Arguments>
  void enqueue(std::string_view action, Function function, Arguments... arguments) {
    cl_event event = nullptr;
    check_status(function(get(), arguments..., 0, nullptr, &event), action);
    track_event(event);
  }

  /// Takes ownership of the event of a command that a library enqueued.
  void track_event(cl_event event);

  /// Submits the enqueued commands, and returns their sequence number.
  SequenceNumber flush();

  /// As `Queue::wait`.
  bool wait(SequenceNumber sequence_number, Duration timeout);

 private:
  struct PendingEvent {
    Owned<cl_event> event;
    bool is_marker = false;
  };

  bool has_completed(SequenceNumber sequence_number);

  Owned<cl_command_queue> queue_;
  SequenceNumber flushed_ = 0;

  std::mutex mutex_;
  std::deque<PendingEvent> pending_;
  SequenceNumber completed_ = 0;
  cl_int error_status_ = CL_SUCCESS;
  SequenceNumber polled_ = 0;
  Clock::time_point polled_since_;
};

}  // namespace offramp::opencl
