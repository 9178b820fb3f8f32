// The one symbol that the engine library exports.
#include <atomic>
#include <thread>

#include "base/resource_limits.hpp"
#include "frontends/intercept/engine/dispatch.hpp"
#include "frontends/intercept/engine/engine_stack.hpp"
#include "frontends/intercept/engine/host_frame.hpp"
#include "frontends/intercept/engine/intercepted_library.hpp"
#include "frontends/intercept/engine/scalapack/collective_call.hpp"
#include "frontends/intercept/engine/scalapack/scalapack_library.hpp"
#include "frontends/intercept/engine/unwinding.hpp"
#include "job/member.hpp"

namespace offramp {
namespace {

struct ProcessEngine {
  std::uint64_t process;
  Engine engine;
};

constinit std::atomic<ProcessEngine*> current_engine = nullptr;
constinit std::atomic<std::uint64_t> creator_process = 0;

// A forked child has none of the engine's threads or connections, and its locks may be held.
// So it leaks the parent's engine, and creates its own.
Engine& get_or_create_engine(const Interception& interception) {
  for (;; std::this_thread::yield()) {
    if (ProcessEngine* existing = current_engine;
        existing != nullptr && existing->process == interception.process_number)
      return existing->engine;
    if (creator_process.exchange(interception.process_number) == interception.process_number)
      continue;
    try {
      current_engine = new ProcessEngine{interception.process_number, Engine{interception.job}};
    } catch (...) {
      creator_process = 0;
      throw;
    }
  }
}

CallResult refuse_call(const Interception& interception, SkipReason reason) {
  return interception.vote != nullptr ? CallResult{to_outcome(reason)}
                                      : skip_call(interception, reason);
}

/// Handles an unmodified call that cannot be offloaded for lack of heap, threads or address space.
CallResult fall_back_to_host(const Interception& interception, const char* cause) {
  JobState& job = interception.job;
  if (job.settings.no_fallback && job.settings.mode != OffloadMode::never)
    stop_for_no_fallback(job, cause);
  return refuse_call(interception, SkipReason::no_memory);
}

CallResult try_dispatch(const Interception& interception) {
  CallerState caller;
  try {
    const auto dispatch = interception.vote != nullptr ? dispatch_collective_call : dispatch_call;
    return dispatch(get_or_create_engine(interception), interception, caller);
  } catch (const std::exception& error) {
    return fall_back_to_host(interception, error.what());
  }
}

CallResult route(const Interception& interception) noexcept try {
  if (interception.job.settings.mode == OffloadMode::automatic && is_address_space_limited())
    return refuse_call(interception, SkipReason::address_space_limit);
  struct Attempt {
    const Interception& interception;
    CallResult result{};
  } attempt{interception};
  const auto run_attempt = [](void* state) {
    auto& current_attempt = *static_cast<Attempt*>(state);
    current_attempt.result = try_dispatch(current_attempt.interception);
  };
  return run_on_engine_stack(run_attempt, &attempt)
             ? attempt.result
             : fall_back_to_host(interception, "cannot map a stack");
} catch (const std::exception&) {  // from logging
  return refuse_call(interception, SkipReason::no_memory);
}

std::optional<bool> are_all_ranks_intercepted(const JobSettings& settings) noexcept try {
  return has_all_ranks(settings);
} catch (const std::exception&) {
  return std::nullopt;
}

void add_library(const link_map& library, std::span<Hook> all_hooks, JobState& job) noexcept try {
  allocate_thread_state();
  InterceptedLibrary::add_library(library, all_hooks, job);
  ScalapackLibrary::add_library(library, all_hooks, job);
  std::uint64_t unset = 0;
  job.potential.load_time.compare_exchange_strong(unset, Clock::now().time_since_epoch().count());
  static constinit bool has_requested_start = false;  // the loader's lock guards it
  if (!std::exchange(has_requested_start, true) && job.settings.mode == OffloadMode::automatic &&
      job.settings.has_surveyed_gpu() && !is_address_space_limited())
    send_job_request(job.settings, {.kind = JobRequest::Kind::start, .text{get_visible_gpus()}});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its calls count as `no_engine`
}

void stop_tracking(std::uint64_t process_number) noexcept try {
  ProcessEngine* existing = current_engine;
  if (existing != nullptr && existing->process == process_number) existing->engine.stop_tracking();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

extern "C" [[gnu::visibility("default")]] constinit const EngineInterface offramp_engine_interface{
    add_library,        route, are_all_ranks_intercepted, stop_tracking, offramp_call_in_frame,
    find_signal_context};

}  // namespace offramp
