// The one thread of a server that waits for its device, however many queues its clients have.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/futex_event.hpp"

namespace offramp::proxy {

class CompletionPoller {
 public:
  /// A queue whose commands complete asynchronously.
  class Source {
   public:
    virtual ~Source() = default;
    virtual bool has_pending_commands() const = 0;

    /// Waits up to `timeout` for the oldest command. Returns true if any command has ended.
    virtual bool poll(Duration timeout) noexcept = 0;
  };

  /// Returns the process's poller, which lives as long as it has users.
  static std::shared_ptr<CompletionPoller> get_shared();

  CompletionPoller() = default;
  CompletionPoller(const CompletionPoller&) = delete;
  CompletionPoller& operator=(const CompletionPoller&) = delete;
  ~CompletionPoller();

  void add_source(Source& source);

  /// When it returns, `source` is not being polled.
  void remove_source(Source& source);

  /// Call after a source has gained a pending command.
  void notify();

 private:
  void run_loop();

  std::mutex mutex_;
  std::vector<Source*> sources_;
  std::atomic<int> lock_request_count_ = 0;
  std::atomic<bool> is_notified_ = false;
  std::atomic<bool> stopping_ = false;
  FutexEvent notified_;
  std::jthread thread_;
};

}  // namespace offramp::proxy
