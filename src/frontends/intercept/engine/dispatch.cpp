#include "frontends/intercept/engine/dispatch.hpp"

#include "frontends/intercept/engine/prediction.hpp"
#include "frontends/intercept/engine/rank_agreement.hpp"
#include "job/member.hpp"

namespace offramp {
namespace {

/// If it is, the hook stops passing such calls to the engine.
bool is_too_small(const Engine& engine, const Interception& interception) {
  Hook& hook = interception.hook;
  if (engine.is_forced()) return false;
  const InterceptedLibrary& library = InterceptedLibrary::get_for_call(interception);
  const std::uint64_t min_work = engine.must_match_other_ranks()
                                     ? get_min_gpu_work(hook.routine)
                                     : library.get_min_work(hook.routine, engine.job.settings);
  if (interception.work >= min_work) return false;
  // The engine must still see the calls of a reference LAPACK, to keep its inner calls on the host.
  if (!engine.job.settings.is_timed && (!hook.routine.is_lapack() || library.is_optimized()))
    hook.min_work = min_work;
  return true;
}

CallResult count_result(const Interception& interception, const ExecutionResult& result,
                        double seconds, double host_seconds) {
  RoutineCounters& counters = interception.job.routines[interception.hook.routine.get_index()];
  if (!result.faults.empty()) {
    const ErrorCode code = result.faults.front().error.get_code();
    if (!result.used_device && code == ErrorCode::unavailable)
      return skip_call(interception, SkipReason::no_device);
    if (!result.used_device && code == ErrorCode::out_of_memory)
      return skip_call(interception, SkipReason::no_memory);
    ++counters.fallbacks;
    return {Outcome::fallback};
  }
  if (result.skip_reason) return skip_call(interception, *result.skip_reason);
  const auto nanoseconds = static_cast<std::uint64_t>(seconds * 1e9);
  ++counters.offloaded;
  ++counters.estimated;
  counters.recomputed += result.is_recomputed ? 1 : 0;
  counters.offloaded_nanoseconds += nanoseconds;
  counters.saved_nanoseconds += static_cast<std::int64_t>((host_seconds - seconds) * 1e9);
  return {.outcome = Outcome::offloaded, .device_nanoseconds = nanoseconds};
}

CallResult record_result(const Interception& interception, const ExecutionResult& result,
                         double seconds, double host_seconds, CallerState& caller) {
  CallResult recorded = count_result(interception, result, seconds, host_seconds);
  recorded.is_complete = result.is_complete;
  caller.raise_flags(result.exception_flags);
  return recorded;
}

/// For a call whose vectors must be equal on all ranks. Returns nothing if it needs no agreement.
std::optional<CallResult> dispatch_in_agreement(Engine& engine, const Interception& interception,
                                                PlacementRequest request, CallerState& caller) try {
  ResultTable* table = engine.get_result_table();
  if (table == nullptr && !engine.is_forced())
    return skip_call(interception, SkipReason::ranks_must_agree);
  if (table == nullptr || engine.is_predicting()) return std::nullopt;
  request.must_be_repeatable = true;
  const auto placement = decide_placement(engine, request);
  const Stopwatch stopwatch;
  const auto [result, is_shared] = execute_in_agreement(engine, *table, request, placement, caller);
  interception.job.routines[interception.hook.routine.get_index()].shared += is_shared ? 1 : 0;
  return record_result(interception, result, stopwatch.get_seconds(),
                       placement ? placement->host_seconds : 0, caller);
} catch (const std::exception& error) {
  log_to_job(engine.job.settings,
             fmt::format("{} runs on the host, and its vectors may differ from other ranks': {}",
                         describe_call(request.call), error.what()));
  throw;
}

}  // namespace

CallResult skip_call(const Interception& interception, SkipReason reason) {
  interception.job.routines[interception.hook.routine.get_index()].record_skip_reason(reason);
  return {to_outcome(reason)};
}

CallResult dispatch_call(Engine& engine, const Interception& interception, CallerState& caller) {
  if (!caller.rounds_to_nearest()) return skip_call(interception, SkipReason::rounding_mode);
  if (engine.job.settings.is_skipped[interception.hook.routine.get_index()])
    return skip_call(interception, SkipReason::skipped);
  if (is_too_small(engine, interception)) return skip_call(interception, SkipReason::too_small);
  const InterceptedLibrary& library = InterceptedLibrary::get_for_call(interception);
  const auto call = library.decode(interception);
  if (!call) return skip_call(interception, call.error());
  const PlacementRequest request{library, *call};
  if (returns_vectors(*call) && engine.must_match_other_ranks()) {
    if (const auto result = dispatch_in_agreement(engine, interception, request, caller))
      return *result;
  }
  const auto placement = decide_placement(engine, request);
  if (engine.is_predicting()) return predict_call(engine, *call, placement);
  if (!placement) return skip_call(interception, placement.error());

  const Stopwatch stopwatch;
  const ExecutionResult result = execute_placement(*placement, request, caller);
  if (result.used_device && result.is_complete)
    get_operand_history(engine).observe_output(*call, placement->residency);
  return record_result(interception, result, stopwatch.get_seconds(), placement->host_seconds,
                       caller);
}

}  // namespace offramp
