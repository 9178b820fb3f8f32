// Ordered, asynchronous work on one device.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "base/futex_event.hpp"
#include "base/strided_copy.hpp"
#include "runtime/context.hpp"
#include "runtime/event.hpp"

namespace offramp {

/// A strided region of a buffer.
struct Region {
  const Buffer& buffer;
  std::uint64_t offset = 0;
  std::uint64_t pitch = 0;
};

/// Methods do not block unless documented. Invalid arguments throw at submission. Asynchronous
/// errors are sticky: later work is skipped, and so is work that waits for it. Memory and buffers
/// must stay valid until the work on them has ended.
class Stream {
 public:
  explicit Stream(Context& context);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// Copies between pageable host memory and a device buffer. On the host, only `triangle` is
  /// accessed. On the device, an upload leaves the rest of `extent` undefined.
  Event upload(Region dst, const void* src, std::uint64_t src_pitch, Extent extent,
               Triangle triangle = {});
  Event download(void* dst, std::uint64_t dst_pitch, Region src, Extent extent,
                 Triangle triangle = {});

  /// Copies within the device. `src` and `dst` must not overlap.
  Event copy(Region dst, Region src, Extent extent);

  /// Enqueues a library routine, or a copy whose host side is a pinned buffer.
  Event submit(const Command& command);

  /// Holds `library` until the kernel is submitted to the device. Returns the step for
  /// `get_event_at`, because constructing an event would take a fifth of the launch time.
  std::uint64_t launch(const KernelCall& call, std::shared_ptr<void> library);

  /// Launches a kernel that sends requests to the host. `service` receives a function that starts
  /// the kernel and one that waits for it like `Event::wait`.
  using HostService =
      std::function<void(const std::function<void()>&, const std::function<bool(Duration)>&)>;
  Event launch(const KernelCall& call, std::shared_ptr<void> library, HostService service);

  /// Runs `work` on the stream's thread, after all earlier work is complete.
  Event enqueue_host_task(std::function<void()> work);

  /// Keeps `object` alive until the host side of all enqueued work has run.
  Event retain(std::shared_ptr<void> object);

  /// Blocks until all enqueued work is on the vendor's queue, and returns that queue or null.
  void* get_native_handle();

  /// Returns an event after all enqueued work, including work on the native handle.
  Event record();

  /// Throws `bad_argument` if `step` is not yet enqueued.
  Event get_event_at(std::uint64_t step) const;

  const StreamTail& get_tail() const { return tail_; }

  /// Returns an event after all enqueued work, or a complete event if `abandon` discarded it.
  Event get_last_live_event() const;

  /// For process exit: blocks until no host array is in use, and discards the work that has not
  /// been submitted to the device.
  void abandon();

  /// Later work on this stream starts after `event`, which may belong to any device.
  void wait_for(const Event& event);

  /// Like `wait_for`, for an event of the same context, but without a round trip through the host
  /// if the device can order its queues. A later upload may then read its host array earlier.
  void wait_on_device(const Event& event);

  /// Blocks until all enqueued work has ended, successfully or not.
  void drain() noexcept;

  bool has_failed() const;

 private:
  using Step = std::function<void()>;

  /// Runs `step` inline if the backlog is empty and `can_run_inline()`; otherwise on the worker.
  template <class Predicate, class Work>
  Event enqueue(const Predicate& can_run_inline, Work&& step);

  /// Like `enqueue`, but calls the costly `make_step` only to defer. Returns the step number.
  template <class Predicate, class Work, class MakeStep>
  std::uint64_t add_step(const Predicate& can_run_inline, const Work& inline_step,
                         const MakeStep& make_step);

  /// Runs the next step unless the stream has failed, and records its failure.
  template <class Work>
  void run_step(const Work& step) noexcept;

  /// Runs `work`. If tracing is enabled, records the time until the device completes it.
  template <class Work>
  void run_traced(std::string_view name, std::uint64_t bytes, const Work& work);

  void copy_on_host(std::byte* dst, std::uint64_t dst_pitch, const std::byte* src,
                    std::uint64_t src_pitch, Extent extent, Triangle triangle = {},
                    bool keep_cached = false);
  void wait_for_device() const noexcept;
  bool can_copy_inline(Extent extent) const;
  bool has_queue_capacity() const;
  void send(const KernelCall& call);
  Event transfer(Direction direction, Region region, std::byte* host, std::uint64_t host_pitch,
                 Extent extent, Triangle triangle);
  void stage_upload(const Copy& copy, Triangle triangle);
  void stage_download(const Copy& copy, Triangle triangle);
  void send(const Command& command);
  bool is_complete_on_device(SequenceNumber sequence_number) const noexcept;
  void run_worker();

  Context& context_;
  std::shared_ptr<Timeline> timeline_;
  StreamTail tail_;
  std::atomic<SequenceNumber> last_sequence_number_ = 0;
  std::atomic<bool> has_native_user_ = false;

  std::mutex host_access_mutex_;

  std::mutex mutex_;
  std::deque<Step> backlog_;
  std::atomic<bool> has_backlog_ = false;
  std::atomic<bool> stopping_ = false;
  FutexEvent backlog_event_;
  std::jthread worker_;
};

}  // namespace offramp
