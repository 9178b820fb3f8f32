#include "device/proxy/command_dispatcher.hpp"

#include <cstring>

#include "base/thread.hpp"
#include "device/proxy/annotations.hpp"

namespace offramp::proxy {

CommandDispatcher::CommandDispatcher(const Socket& client, Device& device,
                                     const BufferTable& buffers, QueueTable& queues,
                                     bool runs_kernels)
    : client_{client},
      buffers_{buffers},
      queues_{queues},
      runs_kernels_{runs_kernels},
      shared_{std::make_shared<SharedQueue>(device.create_queue())} {
  ring_.queue_index = queues.add(shared_);
  thread_ = start_thread("offramp-queue", [this] { run_loop(); });
}

CommandDispatcher::~CommandDispatcher() {
  stopping_ = true;
  ring_.work_arrived.notify_all();
  thread_.join();
}

void CommandDispatcher::run_loop() {
  try {
    dispatch_commands();
    drain_queue();
  } catch (const std::exception& error) {
    shared_->error = std::current_exception();
    shared_->has_failed = true;
    shared_->changed.notify_all();
    drain_queue();
    ring_.error = SerializedError::from_exception(error);
    annotate_send(client_);
    ring_.failed = true;
    ring_.progressed.notify_all();
  }
}

void CommandDispatcher::dispatch_commands() {
  using namespace std::chrono_literals;
  const auto has_command = [&] {
    return ring_.get_slot(submitted_ + 1).sequence_number ==
           static_cast<std::uint32_t>(submitted_ + 1);
  };
  while (!stopping_) {
    if (has_poll_error_) std::rethrow_exception(poll_error_);
    if (has_command()) {
      submitted_ - completed_ < Queue::depth ? submit_next() : std::this_thread::sleep_for(30us);
    } else if (std::exchange(is_in_burst_, false)) {
      // Polling at once would contend for the slot that the client is writing.
      for (const auto end = Clock::now() + 1us; Clock::now() < end;) _mm_pause();
    } else {
      // The client can corrupt the futex word, so shutdown must not depend on a wakeup.
      ring_.work_arrived.wait([&] { return has_command() || stopping_ || has_poll_error_; }, 10s);
    }
  }
}

void CommandDispatcher::submit_next() {
  annotate_receive(client_);
  const CommandRing::Slot& slot = ring_.get_slot(submitted_ + 1);
  is_in_burst_ = slot.is_in_burst != 0;
  if (runs_kernels_ && slot.kernel != nullptr) {
    submitted_ = queue_->launch({slot.kernel, slot.contents, nullptr});
    return track_completion();
  }
  if (slot.is_wait != 0) return submit_wait(slot);
  Command command;  // a copy, which the client cannot change
  std::memcpy(static_cast<void*>(&command), slot.contents.data(), sizeof command);
  SharedBuffers used_buffers = buffers_.translate(command);
  submitted_ = queue_->submit(command);
  in_use_[submitted_ % Queue::depth] = std::move(used_buffers);
  track_completion();
}

// Submits nothing until the other queue's thread has submitted the awaited command.
void CommandDispatcher::submit_wait(const CommandRing::Slot& slot) {
  QueueWait wait{};
  std::memcpy(&wait, slot.contents.data(), sizeof wait);
  const std::shared_ptr<SharedQueue> other = queues_.get(wait.queue_index);
  const auto is_ready = [&] {
    return other->submitted >= wait.sequence_number || other->has_failed;
  };
  if (!other->changed.wait(is_ready, std::chrono::milliseconds{10})) return;
  if (other->has_failed) std::rethrow_exception(other->error);
  submitted_ = queue_->enqueue_wait(*other->queue, wait.sequence_number);
  track_completion();
}

void CommandDispatcher::track_completion() {
  if (completed_ + 1 == submitted_ && queue_->wait(submitted_, Duration::zero())) {
    publish_completion();
  } else {
    if (!poller_) (poller_ = CompletionPoller::get_shared())->add_source(*this);
    last_polled_ = submitted_;
    poller_->notify();
  }
  shared_->submitted = submitted_;
  shared_->changed.notify_all();
}

void CommandDispatcher::publish_completion() {
  const SequenceNumber sequence_number = completed_.load(std::memory_order_relaxed) + 1;
  in_use_[sequence_number % Queue::depth].clear();
  annotate_send(client_);
  ring_.completed = sequence_number;
  ring_.progressed.notify_all();
  completed_.store(sequence_number, std::memory_order_release);
}

bool CommandDispatcher::has_pending_commands() const {
  const SequenceNumber last = last_polled_;  // first, so that `completed_` is at least as recent
  return completed_ < last && !has_poll_error_;
}

bool CommandDispatcher::poll(Duration timeout) noexcept try {
  bool has_progressed = false;
  for (; has_pending_commands() && queue_->wait(completed_ + 1, timeout); timeout = {}) {
    publish_completion();
    has_progressed = true;
  }
  return has_progressed;
} catch (const std::exception&) {
  poll_error_ = std::current_exception();
  has_poll_error_ = true;
  ring_.work_arrived.notify_all();
  return true;
}

void CommandDispatcher::drain_queue() noexcept try {
  if (poller_) poller_->remove_source(*this);
  while (completed_ < submitted_ && queue_->wait(completed_ + 1, infinite_timeout))
    publish_completion();
} catch (const std::exception&) {
  in_use_ = {};  // a failed queue runs nothing more
}

}  // namespace offramp::proxy
