#include "frontends/directives/queue_set.hpp"

#include <algorithm>

#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {
namespace {

constexpr std::size_t max_immediate_bytes = 1 << 20;

void remove_completed(std::deque<Queue::Download>& downloads) {
  while (!downloads.empty() && downloads.front().done.is_done()) downloads.pop_front();
}

}  // namespace

Queue* QueueSet::get_queue(int async) {
  if (async == no_queue) return nullptr;
  if (async < no_queue) {
    throw DirectiveError{
        "invalid async argument {}; expected a number >= 0, acc_async_noval or acc_async_sync",
        async};
  }
  const std::lock_guard lock{mutex_};
  auto queue = queues_.find(async);
  if (queue == queues_.end()) queue = queues_.emplace(async, Stream{device_.get_device()}).first;
  has_queues_ = true;
  return &queue->second;
}

bool QueueSet::are_done(const std::vector<Event>& events) {
  return std::ranges::all_of(events, &Event::is_done);
}

std::vector<Event> QueueSet::record_queue(int async) {
  const std::lock_guard lock{mutex_};
  const auto queue = queues_.find(async);
  if (queue == queues_.end()) return {};
  return {queue->second.stream.record()};
}

std::vector<Event> QueueSet::record_all() {
  const std::lock_guard lock{mutex_};
  std::vector<Event> events;
  events.reserve(queues_.size());
  for (const auto& [async, queue] : queues_) events.push_back(queue.stream.record());
  return events;
}

void QueueSet::wait_for_events(const std::vector<Event>& events, int waiter) {
  const Queue* queue = get_queue(waiter);
  for (const Event& event : events) queue != nullptr ? queue->stream.after(event) : event.wait();
  free_unused_memory();
}

void QueueSet::wait_for_queue(int async, int waiter) {
  if (async != waiter) wait_for_events(record_queue(async), waiter);
}

void QueueSet::wait_for_all(int waiter) {
  if (has_queues_) wait_for_events(record_all(), waiter);
}

void QueueSet::upload(const Queue& queue, std::uintptr_t to, const void* from, std::size_t bytes) {
  const auto* start = static_cast<const char*>(from);
  if (bytes <= max_immediate_bytes && !has_pending_download(start, start + bytes)) {
    RegionDevice::upload_immediate(queue.stream, to, from, bytes);
  } else {
    device_.upload(queue.stream, to, from, bytes);
  }
}

Event QueueSet::download(Queue& queue, void* to, std::uintptr_t from, std::size_t bytes) {
  const auto* start = static_cast<const char*>(to);
  const Event done = device_.download(queue.stream, to, from, bytes);
  const std::lock_guard lock{mutex_};
  remove_completed(queue.downloads);
  queue.downloads.push_back({start, start + bytes, done});
  return done;
}

void QueueSet::retain_memory(std::vector<DeviceMemory> memory) {
  free_unused_memory();
  std::vector<Event> last_uses = record_all();
  const std::lock_guard lock{mutex_};
  retained_.emplace_back(std::move(memory), std::move(last_uses));
}

void QueueSet::free_unused_memory() {
  const std::lock_guard lock{mutex_};
  while (!retained_.empty() && are_done(retained_.front().last_uses)) retained_.pop_front();
}

bool QueueSet::has_pending_download(const char* start, const char* end) {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(queues_, [&](auto& entry) {
    remove_completed(entry.second.downloads);
    return std::ranges::any_of(entry.second.downloads, [&](const Queue::Download& download) {
      return download.start < end && start < download.end;
    });
  });
}

}  // namespace offramp::directives
