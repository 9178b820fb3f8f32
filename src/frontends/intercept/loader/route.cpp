// Routes each intercepted BLAS and LAPACK call to the host or the engine.
#include <algorithm>
#include <cstddef>

#include "calls/lapack_encode.hpp"
#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/hooks.hpp"
#include "frontends/intercept/loader/long_jumps.hpp"
#include "frontends/intercept/loader/threads.hpp"

namespace offramp::loader {
namespace {

static_assert(sizeof(Hook) == OFFRAMP_HOOK_BYTES && routine_count <= 256);
static_assert(offsetof(Hook, original) == OFFRAMP_HOOK_ORIGINAL);
static_assert(offsetof(Hook, min_work) == OFFRAMP_HOOK_MIN_WORK);
static_assert(offsetof(Hook, size_words) == OFFRAMP_HOOK_SIZE_WORDS);
static_assert(offsetof(Hook, counter_index) == OFFRAMP_HOOK_COUNTER);
static_assert(offsetof(Hook, lwork_word) == OFFRAMP_HOOK_LWORK_WORD);
static_assert(offsetof(Hook, timing_credit) == OFFRAMP_HOOK_TIMING_CREDIT);
static_assert(offsetof(HostFrame, return_slot) == 0 && offsetof(HostFrame, return_address) == 8);
static_assert(offsetof(ThreadState, sample_phase) == OFFRAMP_THREAD_SAMPLE_PHASE);
static_assert(offsetof(ThreadState, counts) == OFFRAMP_THREAD_COUNTS);
static_assert(offsetof(ThreadState, process) == OFFRAMP_THREAD_PROCESS);

// Only the low 32 bits of a size are read, so the width of integers does not matter here.
std::uint32_t read_integer(const Hook& hook, Word word) {
  return hook.sizes_by_value ? word : *reinterpret_cast<const std::uint32_t*>(word);
}

std::uint64_t compute_work(const Hook& hook, const Word* frame) {
  const auto read_size = [&](std::size_t index) -> std::uint64_t {
    return read_integer(hook, frame[hook.size_words[index]]);
  };
  constexpr std::uint64_t max_work = ~std::uint64_t{0} - 1;
  std::uint64_t work = 0;
  return __builtin_mul_overflow(read_size(0) * read_size(1), std::max(read_size(2), read_size(3)),
                                &work)
             ? max_work
             : work;
}

// The reference CBLAS and trampoline libraries forward a call to another hooked symbol. A call of
// size 0, which is valid at any integer width, shows whether `hook` does.
bool forwards_to_another_hook(const Hook& hook) {
  const LongJumpGuard long_jump_guard;
  const InternalCallScope internal_call;
  const Convention convention = mangling_table[hook.mangling_index].convention;
  if (hook.routine.is_lapack()) {
    invoke_empty(hook.original, hook.routine, convention);
  } else {
    std::array<double, 2> element{};
    const Matrix unused{Location::from_pointer(element.data())};
    invoke(hook.original, convention,
           {.routine = hook.routine, .a = unused, .b = unused, .c = unused});
  }
  return thread.last_internal_routine == hook.routine;
}

}  // namespace

extern "C" Continuation offramp_route(Hook& hook, Word* frame) {
  if (thread.is_in_internal_call) {
    thread.last_internal_routine = hook.routine;
    return {hook.original};
  }
  if (!hook.is_probed) {
    if (forwards_to_another_hook(hook)) {
      offramp_targets[&hook - hooks.data()] = hook.original;
      return {hook.original};
    }
    hook.min_work = get_min_engine_work();
    hook.is_probed = true;
  }

  count_call(hook.routine.get_index());
  if (hook.routine.is_lapack() && hook.lwork_word != hook.size_words[1] &&
      read_integer(hook, frame[hook.lwork_word]) == ~std::uint32_t{0}) {
    job->routines[hook.routine.get_index()].record_skip_reason(SkipReason::workspace_query);
    return run_sampled_call(hook, frame, SkipReason::workspace_query);
  }
  return route_call(hook, frame, compute_work(hook, frame));
}

extern "C" Continuation offramp_route_other(Hook& hook, const Word* frame) {
  return thread.is_in_internal_call ? Continuation{hook.original} : run_sampled_call(hook, frame);
}

}  // namespace offramp::loader
