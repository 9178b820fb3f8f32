// Measures the time of intercepted calls, and tracks which calls are nested in a host call.
#pragma once

#include "frontends/intercept/hook.hpp"
#include "frontends/intercept/loader/threads.hpp"
#include "frontends/intercept/loader/thunks.h"

namespace offramp::loader {

/// What a thunk does next. The ABI returns it in rax and rdx.
struct Continuation {
  void* target = nullptr;  ///< to jump to, or null if the call is complete
  HostFrame* host_frame = nullptr;
};

struct TimedCall {
  HostFrame host_frame;  ///< first, for the thunk and for `on_return`
  Hook* hook;
  CallResult result;
  SizeCounters* size_counters;  ///< may be null
  std::uint32_t sample_weight;  ///< the number of calls that it represents; 0 if not a sample
  bool is_nested;               ///< in `enclosing_call`
  std::uint64_t start_nanoseconds;
  std::uint64_t nested_nanoseconds;  ///< that are attributed to other routines
  std::uint64_t library_chain;       ///< these three are `CallChain` lengths at the start
  std::uint64_t considered_chain;
  std::uint64_t offloaded_chain;
};

/// The running host call whose nested calls may be offloaded, as those of ScaLAPACK are.
[[gnu::tls_model("initial-exec"),
  gnu::visibility("hidden")]] inline constinit thread_local TimedCall
    enclosing_call asm("offramp_enclosing_call"){};

/// The running host call whose nested calls must run on the host too: with different rounding, a
/// singular matrix could appear nonsingular. Placement reads it, so no sample may be stored here.
[[gnu::tls_model("initial-exec"),
  gnu::visibility(
      "hidden")]] inline constinit thread_local TimedCall pinned_call asm("offramp_pinned_call"){};

/// A call may end by longjmp or an exception, so only its intact return address shows that it runs.
inline bool is_inside(const TimedCall& call, const Word* frame) {
  const Word* return_slot = call.host_frame.return_slot;
  return frame + Frame::return_address < return_slot &&
         *return_slot == call.host_frame.return_address;
}

/// Reading the clock costs more than a tiny call may. So a hook times all calls while it has
/// credit, which short calls use up and long ones restore, and otherwise one call in 1024.
inline constexpr std::int32_t max_timing_credit = 100'000'000;

/// Returns the number of calls that the thread's current call represents, or 0 to leave it untimed.
inline std::uint32_t get_sample_weight(const Hook& hook) {
  if (hook.timing_credit.load(std::memory_order_relaxed) > 0) return 1;
  return thread.sample_phase < OFFRAMP_SAMPLE_THRESHOLD ? (1ULL << 32) / OFFRAMP_SAMPLE_THRESHOLD
                                                        : 0;
}

/// Starts the clock of `call`.
void start_timing(TimedCall& call);

/// Adds the time since `start_timing` to the job's counters.
void record_time(const TimedCall& call);

/// Stores `call` in `slot`, and runs it on the host in a frame that records its time.
Continuation run_in_frame(TimedCall& slot, const TimedCall& call, const Word* frame);

/// Runs a call that the engine need not see on the host, and times it if it is a sample.
Continuation run_sampled_call(Hook& hook, const Word* frame,
                              SkipReason reason = SkipReason::too_small);

}  // namespace offramp::loader
