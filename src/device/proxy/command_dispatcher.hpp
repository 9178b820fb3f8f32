// Submits the commands in a client's ring to one device queue, and publishes their completion.
#pragma once

#include <map>

#include "base/shared_memory.hpp"
#include "base/socket.hpp"
#include "device/proxy/buffer_table.hpp"
#include "device/proxy/completion_poller.hpp"
#include "device/proxy/protocol.hpp"

namespace offramp::proxy {

/// A device queue, and what the client's other queues need in order to wait for it.
struct SharedQueue {
  std::unique_ptr<Queue> queue;
  std::atomic<SequenceNumber> submitted = 0;
  FutexEvent changed;  ///< for `submitted` and `has_failed`
  std::exception_ptr error{};
  std::atomic<bool> has_failed = false;  ///< set after `error`
};

/// One client's queues, by `CommandRing::queue_index`.
class QueueTable {
 public:
  std::uint64_t add(const std::shared_ptr<SharedQueue>& queue) {
    const std::lock_guard lock{mutex_};
    std::erase_if(queues_, [](const auto& entry) { return entry.second.expired(); });
    queues_[++last_index_] = queue;
    return last_index_;
  }

  std::shared_ptr<SharedQueue> get(std::uint64_t index) {
    const std::lock_guard lock{mutex_};
    const auto entry = queues_.find(index);
    auto queue = entry != queues_.end() ? entry->second.lock() : nullptr;
    if (!queue) fail(ErrorCode::bad_argument, "invalid queue_index={}", index);
    return queue;
  }

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<SharedQueue>> queues_;
  std::uint64_t last_index_ = 0;
};

/// It has a thread, because a library may block in `Queue::submit`. That thread sleeps while the
/// ring is empty, and leaves unfinished commands to the `CompletionPoller`.
class CommandDispatcher final : CompletionPoller::Source {
 public:
  CommandDispatcher(const Socket& client, Device& device, const BufferTable& buffers,
                    QueueTable& queues, bool runs_kernels);
  CommandDispatcher(const CommandDispatcher&) = delete;
  CommandDispatcher& operator=(const CommandDispatcher&) = delete;
  ~CommandDispatcher() override;

  int get_shared_file() const { return file_.get_fd(); }

 private:
  bool has_pending_commands() const override;
  bool poll(Duration timeout) noexcept override;

  void run_loop();
  void dispatch_commands();
  void submit_next();
  void submit_wait(const CommandRing::Slot& slot);
  void track_completion();
  void publish_completion();
  void drain_queue() noexcept;

  const Socket& client_;
  const BufferTable& buffers_;
  QueueTable& queues_;
  bool runs_kernels_;
  FileDescriptor file_ = create_shared_file("offramp-queue", sizeof(CommandRing));
  SharedMemory memory_{file_};
  CommandRing& ring_ = memory_.as<CommandRing>();
  std::shared_ptr<SharedQueue> shared_;
  Queue* queue_ = shared_->queue.get();
  std::shared_ptr<CompletionPoller> poller_;  ///< null until a command outlasts its submission
  std::array<SharedBuffers, Queue::depth> in_use_;  ///< by sequence number
  SequenceNumber submitted_ = 0;
  /// Until `completed_` has reached `last_polled_`, only the poller advances it.
  std::atomic<SequenceNumber> last_polled_ = 0;
  std::atomic<SequenceNumber> completed_ = 0;
  std::exception_ptr poll_error_;
  std::atomic<bool> has_poll_error_ = false;  ///< set after `poll_error_`
  bool is_in_burst_ = false;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace offramp::proxy
