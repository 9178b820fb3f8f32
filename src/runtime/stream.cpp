#include "runtime/stream.hpp"

#include <unistd.h>

#include <array>
#include <exception>
#include <optional>

#include "base/error.hpp"
#include "base/thread.hpp"
#include "calls/symbol_mangling.hpp"
#include "runtime/timeline.hpp"

namespace offramp {
namespace {

constinit std::atomic<std::uint64_t> stream_count = 0;

const char* get_trace_name(Direction direction) {
  return std::array{"upload", "download", "copy"}[static_cast<std::size_t>(direction)];
}

std::string get_trace_name(const Command& command) {
  return std::visit(
      Overloaded{[](const Copy& copy) { return std::string{get_trace_name(copy.direction)}; },
                 [](const FftCommand&) { return std::string{"fft"}; },
                 [](const auto& call) { return std::string{SymbolName{call.routine}.view()}; }},
      command);
}

/// A KernelCall that owns a copy of its arguments.
struct OwnedKernelCall {
  OwnedKernelCall(const KernelCall& original, std::shared_ptr<void> library_handle)
      : arguments{original.arguments.begin(), original.arguments.end()},
        call{original.kernel, arguments, original.name, original.is_transfer},
        library{std::move(library_handle)} {}

  std::vector<std::byte> arguments;
  KernelCall call;
  std::shared_ptr<void> library;
};

/// An inline copy of this size takes less time than waking the worker.
constexpr std::uint64_t max_inline_copy_bytes = 64 * KiB;

}  // namespace

Stream::Stream(Context& context)
    : context_{context},
      timeline_{std::make_shared<Timeline>(context.create_queue())},
      worker_{start_thread("offramp-stream", [this] { run_worker(); })} {
  tail_.timeline_ = timeline_;
  tail_.stream_id_ = ++stream_count;
}

Stream::~Stream() {
  drain();
  stopping_ = true;
  backlog_event_.notify_all();
}

template <class Work>
void Stream::run_step(const Work& step) noexcept {
  try {
    if (!timeline_->has_failed()) {
      if (timeline_->is_abandoned(timeline_->get_issued_count() + 1))
        fail(ErrorCode::failed, "the program is exiting");
      timeline_->get_queue()->wait(timeline_->get_oldest_sequence_number(), infinite_timeout);
      step();
    }
  } catch (...) {
    timeline_->fail_next_step(std::current_exception());
  }
}

template <class Work>
void Stream::run_traced(std::string_view name, std::uint64_t bytes, const Work& work) {
  if (context_.get_trace() == nullptr) return work();
  const auto start = Clock::now();
  work();
  timeline_->get_queue()->wait(last_sequence_number_, infinite_timeout);
  context_.get_trace()->add({start,
                             Clock::now(),
                             context_.get_counters().device_code,
                             tail_.get_stream_id(),
                             bytes,
                             ::getpid(),
                             {name}});
}

template <class Predicate, class Work, class MakeStep>
std::uint64_t Stream::add_step(const Predicate& can_run_inline, const Work& inline_step,
                               const MakeStep& make_step) {
  const std::lock_guard lock{mutex_};
  if (context_.get_trace() == nullptr &&
      timeline_->get_issued_count() == timeline_->get_enqueued_count() &&
      is_complete_on_device(timeline_->get_oldest_sequence_number()) && can_run_inline()) {
    run_step(inline_step);
    timeline_->advance(last_sequence_number_);
  } else {
    backlog_.emplace_back(make_step());
    has_backlog_ = true;
    backlog_event_.notify_all();
  }
  return timeline_->enqueue();
}

template <class Predicate, class Work>
Event Stream::enqueue(const Predicate& can_run_inline, Work&& step) {
  return {timeline_, add_step(can_run_inline, step, [&] { return std::forward<Work>(step); })};
}

Event Stream::upload(Region dst, const void* src, std::uint64_t src_pitch, Extent extent,
                     Triangle triangle) {
  auto* host = static_cast<std::byte*>(const_cast<void*>(src));
  return transfer(Direction::upload, dst, host, src_pitch, extent, triangle);
}

Event Stream::download(void* dst, std::uint64_t dst_pitch, Region src, Extent extent,
                       Triangle triangle) {
  return transfer(Direction::download, src, static_cast<std::byte*>(dst), dst_pitch, extent,
                  triangle);
}

Event Stream::copy(Region dst, Region src, Extent extent) {
  if (extent.line_count == 1) dst.pitch = src.pitch = extent.line_bytes;
  const Copy command{Direction::device_to_device,
                     src.buffer.at(src.offset),
                     src.pitch,
                     dst.buffer.at(dst.offset),
                     dst.pitch,
                     extent.line_bytes,
                     extent.line_count};
  if (dst.buffer.get_host_pointer() == nullptr) return submit(command);
  check_command(command);
  return enqueue([&] { return can_copy_inline(extent); },
                 [=, this] {
                   timeline_->get_queue()->wait(last_sequence_number_, infinite_timeout);
                   run_traced("copy", extent.get_bytes(), [&] {
                     copy_on_host(dst.buffer.get_host_pointer() + dst.offset, dst.pitch,
                                  src.buffer.get_host_pointer() + src.offset, src.pitch, extent);
                   });
                 });
}

Event Stream::submit(const Command& command) {
  check_command(command);
  return enqueue([&] { return has_queue_capacity(); },
                 [this, command] {
                   const auto* copy = std::get_if<Copy>(&command);
                   run_traced(context_.get_trace() != nullptr ? get_trace_name(command) : "",
                              copy != nullptr ? copy->line_bytes * copy->line_count : 0,
                              [&] { send(command); });
                 });
}

std::uint64_t Stream::launch(const KernelCall& call, std::shared_ptr<void> library) {
  wait_for_device();
  return add_step([&] { return has_queue_capacity(); }, [&] { send(call); },
                  [&] {
                    return [this,
                            owned = std::make_shared<OwnedKernelCall>(call, std::move(library))] {
                      run_traced(owned->call.name, 0, [&] { send(owned->call); });
                      owned->library.reset();
                    };
                  });
}

Event Stream::launch(const KernelCall& call, std::shared_ptr<void> library, HostService service) {
  const auto owned = std::make_shared<OwnedKernelCall>(call, std::move(library));
  return this->enqueue_host_task([this, owned, service = std::move(service)] {
    run_traced(owned->call.name, 0, [&] {
      service([&] { send(owned->call); },
              [&](Duration timeout) {
                return timeline_->get_queue()->wait(last_sequence_number_, timeout);
              });
    });
    owned->library.reset();
  });
}

Event Stream::enqueue_host_task(std::function<void()> work) {
  return enqueue([] { return false; },
                 [this, work = std::move(work)] {
                   if (has_native_user_)
                     last_sequence_number_ = timeline_->get_queue()->record_native_work();
                   timeline_->get_queue()->wait(last_sequence_number_, infinite_timeout);
                   work();
                 });
}

Event Stream::retain(std::shared_ptr<void> object) {
  return enqueue([] { return true; }, [object = std::move(object)] {});
}

Event Stream::get_event_at(std::uint64_t step) const {
  timeline_->check_enqueued(step);
  return {timeline_, step};
}

void* Stream::get_native_handle() {
  if (timeline_->get_queue()->get_native_handle() == nullptr) return nullptr;
  timeline_->wait_until_issued(timeline_->get_enqueued_count(), infinite_timeout);
  if (has_failed()) tail_.get_last_event().wait();
  has_native_user_ = true;
  return timeline_->get_queue()->get_native_handle();
}

Event Stream::record() {
  if (!has_native_user_) return {timeline_, timeline_->get_enqueued_count()};
  return enqueue([&] { return has_queue_capacity(); },
                 [this] { last_sequence_number_ = timeline_->get_queue()->record_native_work(); });
}

Event Stream::get_last_live_event() const {
  const std::uint64_t step = timeline_->get_enqueued_count();
  return timeline_->is_abandoned(step) ? Event{} : Event{timeline_, step};
}

void Stream::abandon() {
  timeline_->abandon();
  const std::lock_guard lock{host_access_mutex_};
}

void Stream::wait_for(const Event& event) {
  if (!event.timeline_ || event.timeline_ == timeline_) return;
  enqueue([&] { return event.has_ended(); }, [event] { event.wait(); });
}

void Stream::wait_on_device(const Event& event) {
  // A trace would count the wait as part of the next command.
  if (!context_.get_info().orders_queues || context_.get_trace() != nullptr) return wait_for(event);
  if (!event.timeline_ || event.timeline_ == timeline_) return;
  enqueue(
      [&] { return event.timeline_->get_issued_count() >= event.step_ && has_queue_capacity(); },
      [this, event] {
        Timeline& other = *event.timeline_;
        if (const SequenceNumber awaited = other.wait_for_sequence_number(event.step_))
          last_sequence_number_ = timeline_->get_queue()->enqueue_wait(*other.get_queue(), awaited);
      });
}

void Stream::drain() noexcept { tail_.get_last_event().wait_for_end(); }

bool Stream::has_failed() const { return timeline_->has_failed(); }

Event Stream::transfer(Direction direction, Region region, std::byte* host,
                       std::uint64_t host_pitch, Extent extent, Triangle triangle) {
  if (extent.line_count == 1) region.pitch = host_pitch = extent.line_bytes;
  check_bounds(region.buffer.at(region.offset), region.pitch, extent.line_bytes, extent.line_count);
  if (extent.get_bytes() != 0 && (host == nullptr || host_pitch < extent.line_bytes)) {
    fail(ErrorCode::bad_argument,
         "invalid host={} or pitch={}: expected a non-null pointer and pitch >= line_bytes={}",
         static_cast<void*>(host), host_pitch, extent.line_bytes);
  }
  const bool is_upload = direction == Direction::upload;
  const std::uint64_t bytes = extent.get_bytes() / (triangle.is_whole() ? 1 : 2);

  if (region.buffer.get_host_pointer() == nullptr) {
    const Copy copy{direction,        Location::from_pointer(host),
                    host_pitch,       region.buffer.at(region.offset),
                    region.pitch,     extent.line_bytes,
                    extent.line_count};
    return enqueue([] { return false; },
                   [=, this] {
                     run_traced(get_trace_name(direction), bytes, [&] {
                       is_upload ? stage_upload(copy, triangle) : stage_download(copy, triangle);
                     });
                   });
  }

  std::byte* mapped = region.buffer.get_host_pointer() + region.offset;
  return enqueue([&] { return can_copy_inline(extent); },
                 [=, this, pitch = region.pitch] {
                   timeline_->get_queue()->wait(last_sequence_number_, infinite_timeout);
                   run_traced(get_trace_name(direction), bytes, [&] {
                     is_upload ? copy_on_host(mapped, pitch, host, host_pitch, extent, triangle)
                               : copy_on_host(host, host_pitch, mapped, pitch, extent, triangle);
                   });
                   (is_upload ? context_.get_counters().bytes_to
                              : context_.get_counters().bytes_from) += bytes;
                 });
}

void Stream::copy_on_host(std::byte* dst, std::uint64_t dst_pitch, const std::byte* src,
                          std::uint64_t src_pitch, Extent extent, Triangle triangle,
                          bool keep_cached) {
  const std::lock_guard lock{host_access_mutex_};
  if (timeline_->is_abandoned(timeline_->get_issued_count() + 1))
    fail(ErrorCode::failed, "the program is exiting");
  copy_lines(context_.get_thread_pool(), dst, dst_pitch, src, src_pitch, extent,
             !keep_cached && bypasses_cache(extent.get_bytes()), triangle);
}

void Stream::send(const Command& command) {
  last_sequence_number_ = timeline_->get_queue()->submit(command);
  DeviceCounters& counters = context_.get_counters();
  const auto* copy = std::get_if<Copy>(&command);
  if (copy == nullptr) {
    ++counters.kernel_count;
  } else if (copy->direction != Direction::device_to_device) {
    (copy->direction == Direction::upload ? counters.bytes_to : counters.bytes_from) +=
        copy->line_bytes * copy->line_count;
  }
}

void Stream::send(const KernelCall& call) {
  last_sequence_number_.store(timeline_->get_queue()->launch(call), std::memory_order_release);
  if (!call.is_transfer) ++context_.get_counters().kernel_count;
}

// For tiny kernels, a short wait costs less than a handoff to the worker. With a backlog, the
// worker would never catch up unless the caller pauses periodically.
void Stream::wait_for_device() const noexcept try {
  constexpr Duration timeout = std::chrono::microseconds{200};
  if (const std::uint64_t last_step = timeline_->get_enqueued_count();
      last_step != timeline_->get_issued_count()) {
    if (last_step % (2 * Queue::depth) == 0 &&
        last_step > timeline_->get_issued_count() + Queue::depth)
      timeline_->wait_until_issued(last_step, timeout);
    return;
  }
  const SequenceNumber last = last_sequence_number_;
  if (last >= Queue::depth - 2 &&
      !timeline_->get_queue()->wait(last + 2 - Queue::depth, Duration::zero()))
    timeline_->get_queue()->wait(last - (Queue::depth / 2), timeout);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): events report it
}

bool Stream::can_copy_inline(Extent extent) const {
  return extent.get_bytes() <= max_inline_copy_bytes &&
         is_complete_on_device(last_sequence_number_);
}

bool Stream::has_queue_capacity() const {
  return last_sequence_number_ < Queue::depth ||
         is_complete_on_device(last_sequence_number_ + 1 - Queue::depth);
}

bool Stream::is_complete_on_device(SequenceNumber sequence_number) const noexcept {
  try {
    return timeline_->get_queue()->wait(sequence_number, Duration::zero());
  } catch (const std::exception&) {
    return true;
  }
}

void Stream::run_worker() {
  disable_wakeup_preemption();
  while (backlog_event_.wait([&] { return has_backlog_ || stopping_; }) && !stopping_) {
    std::unique_lock lock{mutex_};
    std::deque<Step> steps = std::exchange(backlog_, {});
    has_backlog_ = false;
    lock.unlock();
    while (!steps.empty()) {
      run_step(steps.front());
      steps.pop_front();  // before its event completes, so that its memory is already free
      timeline_->advance(last_sequence_number_);
      timeline_->wake_waiters();
    }
  }
}

}  // namespace offramp
