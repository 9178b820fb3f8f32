#include "device/opencl/command_queue.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace offramp::opencl {
namespace {

constexpr Duration spin_time = std::chrono::microseconds{100};
constexpr Duration min_sleep = std::chrono::microseconds{20};
constexpr Duration max_sleep = std::chrono::milliseconds{2};

/// Returns a negative status on failure, and a positive one until the command completes.
cl_int get_event_status(cl_event event) {
  cl_int state = CL_QUEUED;
  const cl_int status = get_cl().clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                sizeof state, &state, nullptr);
  if (status != CL_SUCCESS) return status;
  // It returns at once, but only a wait makes the command's writes visible.
  return state == CL_COMPLETE ? get_cl().clWaitForEvents(1, &event) : state;
}

}  // namespace

void CommandQueue::track_event(cl_event event) {
  const std::lock_guard lock{mutex_};
  pending_.push_back({Owned<cl_event>{event}});
}

SequenceNumber CommandQueue::flush() {
  cl_event event = nullptr;
  check_status(get_cl().clEnqueueMarkerWithWaitList(get(), 0, nullptr, &event), "enqueue a marker");
  Owned<cl_event> marker{event};
  check_status(get_cl().clFlush(get()), "flush a queue");
  const std::lock_guard lock{mutex_};
  pending_.push_back({std::move(marker), true});
  return ++flushed_;
}

bool CommandQueue::has_completed(SequenceNumber sequence_number) {
  for (; completed_ < sequence_number; pending_.pop_front()) {
    if (error_status_ == CL_SUCCESS) {
      const cl_int state =
          pending_.empty() ? CL_QUEUED : get_event_status(pending_.front().event.get());
      if (state > CL_COMPLETE) return false;
      error_status_ = state;
      if (state != CL_COMPLETE) get_cl().clFinish(get());  // callers may now free all operands
    }
    check_status(error_status_, "finish work on the device");
    if (pending_.front().is_marker) ++completed_;
  }
  return true;
}

bool CommandQueue::wait(SequenceNumber sequence_number, Duration timeout) {
  const auto start = Clock::now();
  for (std::unique_lock lock{mutex_}; !has_completed(sequence_number); lock.lock()) {
    const auto now = Clock::now();
    if (now - start >= timeout) return false;
    // Sleeps grow with the command's age, even past `timeout`: a server polls every few
    // microseconds, and waking that often would slow a device that runs on the same cores.
    if (std::exchange(polled_, completed_ + 1) != completed_ + 1) polled_since_ = now;
    const Duration age = now - polled_since_;
    lock.unlock();
    if (age < spin_time) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::clamp(age / 32, min_sleep, max_sleep));
    }
  }
  return true;
}

}  // namespace offramp::opencl
