#include "frontends/intercept/loader/timed_call.hpp"

#include <algorithm>
#include <cerrno>

#include "calls/other_routines.hpp"
#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/hooks.hpp"
#include "frontends/intercept/loader/system.hpp"

namespace offramp::loader {
namespace {

/// Timing takes about 0.5% of a call of this length.
constexpr std::int64_t credit_per_call = 20'000;

/// Limits the error from a sample during which the thread was preempted.
constexpr std::uint64_t max_extrapolated_nanoseconds = 25'000'000;

void update_timing_credit(Hook& hook, std::int64_t nanoseconds) {
  const std::int32_t credit = hook.timing_credit.load(std::memory_order_relaxed);
  const auto updated =
      std::clamp<std::int64_t>(credit + nanoseconds - credit_per_call, 0, max_timing_credit);
  if (updated != credit) hook.timing_credit.store(updated, std::memory_order_relaxed);
}

/// Whether a routine that has no frame made the call, so that its own samples cover it. A tail call
/// keeps the return address, so each call site belongs to the first hook that is seen there.
bool is_nested_in_untimed_call(const TimedCall& call) {
  struct CallSite {
    std::atomic<Word> return_address;
    std::atomic<const Hook*> hook;
  };
  static constinit std::array<CallSite, 251> sites{};
  const Word address = call.host_frame.return_address;
  if (is_in_lapack_library(address)) return true;
  CallSite& site = sites[address % sites.size()];
  if (site.return_address == address) return call.sample_weight > 1 && site.hook != call.hook;
  site.hook = call.hook;
  site.return_address = address;
  return false;
}

Counter& get_time_counter(Hook& hook, Outcome outcome) {
  if (hook.other_symbol == nullptr)
    return job->routines[hook.get_counter_index()].nanoseconds[std::to_underlying(outcome)];
  if (hook.other_counter == nullptr) {
    const std::string_view name = parse_routine_name(hook.other_symbol);
    hook.other_counter = &job->get_other_routine(name, compute_gnu_hash(name)).nanoseconds;
  }
  return *hook.other_counter;
}

/// Requires an earlier `get_time_counter(hook, outcome)`.
std::uint32_t get_history_track(const Hook& hook, Outcome outcome) {
  if (hook.other_symbol == nullptr)
    return CallHistory::get_track(hook.get_counter_index(), outcome == Outcome::offloaded);
  const auto offset = reinterpret_cast<std::uint64_t>(hook.other_counter.load()) -
                      reinterpret_cast<std::uint64_t>(job->other_routines.data());
  return CallHistory::get_track(counter_count + (offset / sizeof(OtherRoutine)), false);
}

void record_potential(const TimedCall& call, std::uint64_t nanoseconds) {
  OffloadPotential& potential = job->potential;
  const CallResult& result = call.result;
  ++potential.ended_calls;
  potential.nanoseconds += nanoseconds;
  potential.link_nanoseconds +=
      std::min(nanoseconds, result.link_bytes / OffloadPotential::link_bytes_per_nanosecond);
  potential.considered_chain.extend(call.considered_chain, nanoseconds);
  if (result.outcome != Outcome::offload_never) return;
  ++potential.offloaded_calls;
  potential.offloaded_chain.extend(call.offloaded_chain, nanoseconds);
  potential.gpu_nanoseconds +=
      result.device_nanoseconds + (nanoseconds * result.host_permille / 1000);
}

void end_host_call(HostFrame& frame) {
  if (std::exchange(frame.return_slot, nullptr) == nullptr) return;  // a signal handler reused it
  record_time(reinterpret_cast<TimedCall&>(frame));
  --job->running_calls;
}

/// The kernel reads the signal set before it rejects the operation.
bool is_readable(std::uint64_t address) {
  return system_call(SYS_rt_sigprocmask, -1, address, 0, sizeof(Word)) != -EFAULT;
}

/// Returns an even number of words that covers the stack arguments, and ends within the stack.
std::uint64_t count_stack_words(const Hook& hook, const Word* frame) {
  constexpr std::uint64_t max_other_arguments = 46;  // pzhegvx has 39, with the hidden lengths
  const std::uint64_t argument_count = hook.other_symbol != nullptr || hook.is_distributed
                                           ? max_other_arguments
                                           : Frame::max_integers + 1;
  const std::uint64_t word_count = argument_count - Frame::integer_registers;
  const auto return_slot = reinterpret_cast<std::uint64_t>(frame + Frame::return_address);
  const std::uint64_t next_page = (return_slot + page_bytes) & -page_bytes;
  const std::uint64_t words_in_page = ((next_page - return_slot) / sizeof(Word)) - 1;
  return (word_count <= words_in_page || is_readable(next_page) ? word_count : words_in_page) & -2;
}

}  // namespace

void start_timing(TimedCall& call) {
  call.library_chain = job->library_chain.nanoseconds;
  if (call.result.link_bytes > 0) {
    ++job->potential.calls;
    job->potential.bytes += call.result.link_bytes;
    call.considered_chain = job->potential.considered_chain.nanoseconds;
    call.offloaded_chain = job->potential.offloaded_chain.nanoseconds;
  }
  call.start_nanoseconds = read_clock();
  // A sample's weight would multiply the time of reading the clock.
  if (call.sample_weight > 1) call.start_nanoseconds = (2 * read_clock()) - call.start_nanoseconds;
}

void record_time(const TimedCall& call) {
  const std::uint64_t elapsed =
      std::max(read_clock(), call.start_nanoseconds) - call.start_nanoseconds;
  if (call.result.link_bytes > 0) record_potential(call, elapsed);
  if (call.is_nested) {
    if (call.result.outcome < Outcome::offload_never) return;  // the enclosing call gets the time
    enclosing_call.nested_nanoseconds += elapsed;
  }
  const std::uint64_t own = elapsed - std::min(elapsed, call.nested_nanoseconds);
  std::uint64_t extrapolated = 0;
  if (call.sample_weight > 0 && !job->settings.is_timed) {
    update_timing_credit(*call.hook, elapsed);
    if (elapsed < credit_per_call && is_nested_in_untimed_call(call)) return;
    extrapolated = std::min((call.sample_weight - 1) * own, max_extrapolated_nanoseconds);
  }
  get_time_counter(*call.hook, call.result.outcome) += own + extrapolated;
  job->library_chain.extend(call.library_chain, elapsed + extrapolated);
  if (elapsed >= CallHistory::min_call_nanoseconds) {
    job->history.add(get_history_track(*call.hook, call.result.outcome), call.start_nanoseconds,
                     call.start_nanoseconds + elapsed, own);
  }
  if (call.size_counters != nullptr && !call.result.is_complete)
    call.size_counters->host_nanoseconds += own;
}

Continuation run_in_frame(TimedCall& slot, const TimedCall& call, const Word* frame) {
  const EngineInterface* loaded = engine;
  if (loaded == nullptr) {
    update_timing_credit(*call.hook, 0);
    return {call.hook->original};
  }
  slot = call;
  slot.host_frame = {frame + Frame::return_address, frame[Frame::return_address],
                     call.hook->original, count_stack_words(*call.hook, frame), end_host_call};
  ++job->running_calls;
  if (slot.start_nanoseconds == 0) start_timing(slot);
  return {reinterpret_cast<void*>(loaded->call_in_frame), &slot.host_frame};
}

Continuation run_sampled_call(Hook& hook, const Word* frame, SkipReason reason) {
  const std::uint32_t weight = get_sample_weight(hook);
  if (weight == 0 || is_inside(enclosing_call, frame) || is_inside(pinned_call, frame))
    return {hook.original};
  return run_in_frame(enclosing_call,
                      {.hook = &hook, .result{to_outcome(reason)}, .sample_weight = weight}, frame);
}

}  // namespace offramp::loader
