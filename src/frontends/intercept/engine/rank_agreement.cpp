#include "frontends/intercept/engine/rank_agreement.hpp"

#include <cmath>

#include "calls/workspace.hpp"
#include "device/proxy/server_connection.hpp"
#include "offload/plan/lapack/call_contents.hpp"

namespace offramp {
namespace {

bool fits_host_budget(Engine& engine, std::uint64_t bytes) {
  return bytes <= 4 * MiB || bytes < read_host_pool(engine.get_resources().memory_usage).safe_bytes;
}

[[noreturn]] void stop_for_disagreement(Engine& engine, const MathCall& call,
                                        std::string_view cause) {
  stop_process(
      engine.job,
      fmt::format("{} ran on a device for an equal input earlier in this job, and {}; stopping, "
                  "because the ranks' vectors would differ (see 'offramp doctor', or "
                  "--ranks-may-differ)",
                  describe_call(call), cause));
}

/// Restarts the device if it must, and waits for it up to the hang timeout.
ExecutionResult repeat_on_device(Engine& engine, PlacementRequest request, CallerState& caller) {
  request.can_fall_back = false;
  for (const auto deadline = Clock::now() + proxy::get_hang_timeout(); Clock::now() < deadline;
       std::this_thread::sleep_for(std::chrono::milliseconds{10})) {
    const auto placement = decide_placement(engine, request);
    if (placement) {
      ExecutionResult result = execute_placement(*placement, request, caller);
      if (result.is_complete) return result;
    } else if (placement.error() != SkipReason::no_device &&
               placement.error() != SkipReason::no_memory) {
      request.host_seconds = HUGE_VAL;  // this rank has more threads than the first
    }
  }
  stop_for_disagreement(engine, request.call, "no device can compute it now");
}

// The caller's arrays have changed, so an exception would make the host compute a wrong result.
// NOLINTNEXTLINE(bugprone-exception-escape)
void publish_result(Engine& engine, ResultTable::Entry& entry,
                    const std::optional<CallRecord>& record, const LapackCall& call) noexcept {
  const CallRecord own{.thread_count = static_cast<std::uint16_t>(engine.get_thread_count()),
                       .output_hash = static_cast<std::uint32_t>(hash_outputs(call)[0])};
  if (!record) entry.add_record(own);
  // With another thread count the rounding may differ, as it does without Offramp.
  if (record && record->thread_count == own.thread_count && record->output_hash != own.output_hash)
    stop_for_disagreement(engine, call, "this rank's device has given another result");
  entry.offer_result([&](std::byte* stored) {
    copy_outputs(engine.get_resources().thread_pool, call, pack_outputs(call, stored));
  });
}

}  // namespace

AgreedResult execute_in_agreement(Engine& engine, ResultTable& table,
                                  const PlacementRequest& request,
                                  const std::expected<Placement, SkipReason>& placement,
                                  CallerState& caller) {
  const auto& call = std::get<LapackCall>(request.call);
  const std::uint64_t result_bytes = count_packed_output_bytes(call);
  const WorkspaceSizes optimal = query_workspace(request.library.routines, call);
  if (const auto reason = check_workspace(call, optimal)) return {{.skip_reason = reason}};

  ResultTable::Entry entry{table, hash_inputs(call), result_bytes,
                           placement && fits_host_budget(engine, result_bytes)};
  const std::optional<CallRecord> record = entry.find_record();
  if (record && record->skip_reason) return {{.skip_reason = record->skip_reason}};
  if (std::byte* stored = record ? entry.find_result() : nullptr) {
    copy_outputs(engine.get_resources().thread_pool, pack_outputs(call, stored), call);
    report_workspace(call, optimal);
    return {{.is_complete = true, .used_device = true}, true};
  }

  AgreedResult agreed;
  ExecutionResult& result = agreed.execution;
  if (record) {
    result = repeat_on_device(engine, request, caller);
  } else if (placement) {
    result = execute_placement(*placement, request, caller);
  } else {
    result.skip_reason = placement.error();
  }
  if (!result.is_complete) {
    entry.add_record({result.skip_reason.value_or(SkipReason::ranks_must_agree)});
    return agreed;
  }

  publish_result(engine, entry, record, call);
  return agreed;
}

}  // namespace offramp
