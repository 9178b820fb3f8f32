#include "device/proxy/completion_poller.hpp"

#include <algorithm>

#include "base/thread.hpp"

namespace offramp::proxy {
namespace {

using namespace std::chrono_literals;

/// A device may wait more efficiently than it is polled, so the only busy queue gets a timeout.
constexpr Duration single_queue_timeout = 30us;

/// After this time without progress, the poller sleeps for 1/64 of that time between polls.
constexpr Duration poller_spin_time = 100us;
constexpr Duration max_poller_sleep = 1ms;

}  // namespace

std::shared_ptr<CompletionPoller> CompletionPoller::get_shared() {
  static constinit std::mutex mutex;
  static constinit std::weak_ptr<CompletionPoller> current;
  const std::lock_guard lock{mutex};
  auto poller = current.lock();
  if (!poller) current = poller = std::make_shared<CompletionPoller>();
  return poller;
}

CompletionPoller::~CompletionPoller() {
  stopping_ = true;
  notify();
}

void CompletionPoller::add_source(Source& source) {
  ++lock_request_count_;
  const std::lock_guard lock{mutex_};
  --lock_request_count_;
  if (!thread_.joinable()) thread_ = start_thread("offramp-poll", [this] { run_loop(); });
  sources_.push_back(&source);
}

void CompletionPoller::remove_source(Source& source) {
  ++lock_request_count_;
  const std::lock_guard lock{mutex_};
  --lock_request_count_;
  std::erase(sources_, &source);
}

void CompletionPoller::notify() {
  is_notified_ = true;
  notified_.notify_all();
}

void CompletionPoller::run_loop() {
  for (auto last_progress = Clock::now(); !stopping_;) {
    while (lock_request_count_ > 0) std::this_thread::yield();  // the mutex is not fair
    bool has_progressed = is_notified_.exchange(false);
    std::unique_lock lock{mutex_};
    const auto busy_count = std::ranges::count_if(sources_, &Source::has_pending_commands);
    for (Source* source : sources_)
      has_progressed |= source->poll(busy_count == 1 ? single_queue_timeout : Duration{});
    lock.unlock();

    if (has_progressed) last_progress = Clock::now();
    const Duration idle_time = Clock::now() - last_progress;
    if (busy_count > 0 && idle_time < poller_spin_time) continue;
    notified_.wait([&] { return is_notified_ || stopping_; },
                   busy_count > 0 ? std::min(idle_time / 64, max_poller_sleep) : infinite_timeout);
  }
}

}  // namespace offramp::proxy
