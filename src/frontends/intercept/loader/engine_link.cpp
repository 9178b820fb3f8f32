#include "frontends/intercept/loader/engine_link.hpp"

#include <dlfcn.h>
#include <sysexits.h>

#include <ctime>

#include "frontends/intercept/loader/hooks.hpp"
#include "frontends/intercept/loader/initializers.hpp"
#include "frontends/intercept/loader/long_jumps.hpp"
#include "frontends/intercept/loader/route_scalapack.hpp"
#include "frontends/intercept/loader/system.hpp"
#include "frontends/intercept/loader/threads.hpp"

namespace offramp::loader {
namespace {

constinit struct {
  decltype(::dlmopen)* open;
  decltype(::dlsym)* find;
  int* (*errno_location)();
  decltype(::clock_gettime)* get_time;
} c_library{};

void add_library_to_engine(const link_map& library) {
  register_blacs(library);
  if (engine == nullptr) {
    engine = static_cast<const EngineInterface*>(
        load_symbol(job->settings.engine_path.data(), engine_interface_name));
  }
  if (const EngineInterface* loaded = engine) loaded->add_library(library, get_used_hooks(), *job);
}

class ErrnoGuard {
 public:
  ErrnoGuard()
      : address_{c_library.errno_location != nullptr ? c_library.errno_location() : &value_} {
    value_ = *address_;
  }
  ErrnoGuard(const ErrnoGuard&) = delete;
  ErrnoGuard& operator=(const ErrnoGuard&) = delete;
  ~ErrnoGuard() { *address_ = value_; }

 private:
  int value_ = 0;
  int* address_;
};

void stop_if_engine_is_required() {
  if (job->settings.no_fallback && job->settings.mode != OffloadMode::never && engine == nullptr) {
    ++job->stopped_without_engine;
    system_call(SYS_exit_group, EX_UNAVAILABLE);
  }
}

void skip_call_without_engine(const Hook& hook) {
  job->routines[hook.routine.get_index()].record_skip_reason(SkipReason::no_engine);
  stop_if_engine_is_required();
}

/// Ends the agreement of a ScaLAPACK call, so that no rank waits for this one, and counts it.
void conclude_vote(GridVote& vote, TimedCall& call) {
  const bool is_predicted = job->settings.mode == OffloadMode::never;
  Outcome& outcome = call.result.outcome;
  if (!vote.has_voted() && !is_predicted)
    outcome = vote.cast({outcome}).objection.value_or(outcome);
  RoutineCounters& counters = job->routines[call.hook->get_counter_index()];
  if (outcome < Outcome::offload_never)
    counters.record_skip_reason(static_cast<SkipReason>(outcome));
  if (outcome == Outcome::fallback) ++counters.fallbacks;
  if (outcome == Outcome::offloaded) ++counters.offloaded;
}

void run_engine(TimedCall& call, Word* frame, std::uint64_t work, const FftCall* plan,
                GridVote* vote = nullptr) {
  const LongJumpGuard long_jump_guard;
  const ErrnoGuard errno_guard;
  const InternalCallScope internal_call;
  const std::uint64_t prediction_chain = job->potential.prediction_chain.nanoseconds;
  start_timing(call);
  call.result = engine.load()->route(
      {*call.hook, frame, work, plan, get_used_hooks(), *job, get_process_number(), vote});
  if (vote != nullptr) conclude_vote(*vote, call);
  if (job->settings.mode == OffloadMode::never) {  // the prediction is no part of the call's time
    job->potential.prediction_chain.extend(prediction_chain,
                                           read_clock() - std::exchange(call.start_nanoseconds, 0));
  } else if (call.size_counters != nullptr) {
    call.size_counters->offloaded += call.result.is_complete ? 1 : 0;
    call.size_counters->offloaded_nanoseconds += call.result.device_nanoseconds;
  }
  if (call.result.is_complete) record_time(call);
}

}  // namespace

void* load_symbol(const char* path, const char* name) {
  void* handle = c_library.open != nullptr ? c_library.open(LM_ID_BASE, path, RTLD_NOW) : nullptr;
  return handle != nullptr ? c_library.find(handle, name) : nullptr;
}

std::uint64_t get_min_engine_work() {
  const bool needs_all_calls = job->settings.is_timed || job->settings.mode == OffloadMode::always;
  return needs_all_calls ? 0 : min_considered_work;
}

std::uint64_t read_clock() {
  timespec time{};
  c_library.get_time(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

Continuation route_call(Hook& hook, Word* frame, std::uint64_t work, const FftCall* plan) {
  if (work < hook.min_work) return run_sampled_call(hook, frame);
  const bool is_candidate =
      job->settings.mode == OffloadMode::always || work >= min_considered_work;
  if (hook.engine_data == nullptr) {
    if (is_candidate) skip_call_without_engine(hook);
    return {hook.original};
  }
  const std::size_t index = hook.routine.get_index();
  SizeCounters* size_counters =
      job->settings.is_timed ? &job->profiles[index].count_call(work) : nullptr;
  if (is_inside(pinned_call, frame)) {
    if (is_candidate) job->routines[index].record_skip_reason(SkipReason::inside_host_call);
    return {hook.original};
  }
  pinned_call.host_frame.return_slot = nullptr;

  TimedCall call{
      .hook = &hook, .size_counters = size_counters, .is_nested = is_inside(enclosing_call, frame)};
  if (is_candidate) run_engine(call, frame, work, plan);
  if (call.result.is_complete) return {};
  if (hook.routine.is_lapack() || call.result.link_bytes > 0)
    return run_in_frame(pinned_call, call, frame);
  return call.is_nested ? Continuation{hook.original} : run_in_frame(enclosing_call, call, frame);
}

bool are_all_ranks_intercepted() {
  enum class Answer : std::uint8_t { unknown, no, yes };
  static constinit std::atomic answer = Answer::unknown;
  if (answer == Answer::unknown) {
    const LongJumpGuard long_jump_guard;
    const ErrnoGuard errno_guard;
    const EngineInterface* loaded = engine;
    const std::optional<bool> result =
        loaded != nullptr ? loaded->are_all_ranks_intercepted(job->settings) : std::nullopt;
    const bool assumption =
        job->settings.is_one_of_several_launchers || job->has_launched_all_ranks;
    answer = result.value_or(assumption) ? Answer::yes : Answer::no;
  }
  return answer == Answer::yes;
}

Continuation route_distributed_call(Hook& hook, Word* frame, std::uint64_t work,
                                    const ProcessGrid& grid) {
  GridVote vote{grid};
  TimedCall call{.hook = &hook, .is_nested = is_inside(enclosing_call, frame)};
  if (hook.engine_data == nullptr) {
    stop_if_engine_is_required();
    call.result.outcome = to_outcome(SkipReason::no_engine);
    conclude_vote(vote, call);
    return {hook.original};
  }
  if (job->settings.is_timed)
    call.size_counters = &job->profiles[hook.get_counter_index()].count_call(work);
  run_engine(call, frame, work, nullptr, &vote);
  if (call.result.is_complete) return {};
  // The local calls of a predicted call must not be predicted too. Any others may be offloaded.
  if (call.result.link_bytes > 0) return run_in_frame(pinned_call, call, frame);
  return call.is_nested ? Continuation{hook.original} : run_in_frame(enclosing_call, call, frame);
}

void load_engine_on_init(const ElfObject& library) {
  call_after_initializer(library, add_library_to_engine);
}

bool try_register_c_library(const ElfObject& object) {
  // Sanitizers and profilers define these names too, but only glibc has this one.
  if (c_library.open != nullptr || object.find_symbol("gnu_get_libc_version") == nullptr)
    return false;
  const auto resolve_symbol = [&]<class Function>(Function*& function, std::string_view name) {
    if (const Elf64_Sym* symbol = object.find_symbol(name)) {
      function = reinterpret_cast<Function*>(object.get_address(*symbol));
    }
  };
  resolve_symbol(c_library.open, "dlmopen");
  resolve_symbol(c_library.find, "dlsym");
  resolve_symbol(c_library.errno_location, "__errno_location");
  resolve_symbol(c_library.get_time, "clock_gettime");
  return true;
}

}  // namespace offramp::loader
