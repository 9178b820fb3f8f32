#include "frontends/intercept/engine/scalapack/collective_call.hpp"

#include <unistd.h>

#include "calls/scalapack_workspace.hpp"
#include "frontends/intercept/engine/execution.hpp"
#include "frontends/intercept/engine/prediction.hpp"
#include "frontends/intercept/engine/scalapack/assembled_call.hpp"
#include "frontends/intercept/engine/scalapack/grid_cost.hpp"
#include "frontends/intercept/engine/scalapack/grid_segment.hpp"
#include "frontends/intercept/engine/scalapack/redistribution.hpp"
#include "frontends/intercept/engine/scalapack/scalapack_library.hpp"

namespace offramp {
namespace {

Objection find_objection(const ExecutionResult& result) {
  if (result.is_out_of_memory()) return to_outcome(SkipReason::no_memory);
  if (!result.faults.empty()) {
    const bool is_missing = result.faults.front().error.get_code() == ErrorCode::unavailable;
    return is_missing ? to_outcome(SkipReason::no_device) : Outcome::fallback;
  }
  if (result.skip_reason) return to_outcome(*result.skip_reason);
  // Only ScaLAPACK raises each flag on the rank whose element caused it.
  if (!result.is_complete || result.exception_flags != 0)
    return to_outcome(SkipReason::unusual_input);
  return std::nullopt;
}

/// Between two votes, a rank does only local work, and turns its failure into an objection.
class CollectiveCall {
 public:
  CollectiveCall(Engine& engine, const Interception& interception, CallerState& caller,
                 const ScalapackCall& call)
      : engine_{engine}, interception_{interception}, caller_{caller}, call_{call} {}

  CallResult predict() {
    if (const Objection objection = place_call()) return {*objection};
    CallResult result = predict_plan(engine_, *placement_, *placement_->plans.front());
    result.link_bytes = assembled_.get_segment_bytes();
    result.device_nanoseconds += static_cast<std::uint64_t>(1e9 * make_request().extra_seconds);
    if (!reports_estimates()) result.device_nanoseconds = result.host_permille = 0;
    return result;
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): that would leave the other ranks waiting
  CallResult run() noexcept {
    const Stopwatch stopwatch;
    const Objection own_objection =
        grid_.is_root() ? try_step(&CollectiveCall::create_segment) : Objection{};
    const auto [first_objection, hash, token] =
        vote_.cast({own_objection, call_.global_hash, segment_ ? segment_->get_token() : 0});
    if (first_objection) return {*first_objection};

    const ScalapackWorkspace workspace{call_, interception_.hook.original};
    if (!workspace.is_sufficient()) return {*agree(to_outcome(SkipReason::invalid_arguments))};
    if (const Objection objection = agree({})) return {*objection};

    select_transport(token);
    if (const Objection objection = agree(try_step(&CollectiveCall::prepare_segment)))
      return {*objection};
    if (segment_) segment_->mark_populated();
    move_matrices(CopyDirection::gather);
    agree({});
    if (const Objection objection =
            agree(grid_.is_root() ? try_step(&CollectiveCall::compute) : Objection{}))
      return {*objection};

    grid_.broadcast(assembled_.get_replicated_outputs());
    move_matrices(CopyDirection::scatter);
    write_vector_outputs(call_, grid_, assembled_.get_found_count(), assembled_.get_values());
    workspace.report_sizes();
    segment_.reset();
    return record_success(stopwatch.get_seconds());
  }

 private:
  Objection agree(Objection objection) { return vote_.cast({objection}).objection; }

  Objection try_step(Objection (CollectiveCall::*step)()) {
    try {
      return (this->*step)();
    } catch (const std::exception& error) {
      if (engine_.job.settings.no_fallback) stop_for_no_fallback(engine_.job, error.what());
      return to_outcome(SkipReason::no_memory);
    }
  }

  /// Ranks that share one report count a wall time only once.
  bool reports_estimates() const {
    return grid_.is_root() || engine_.job.settings.is_one_of_several_launchers;
  }

  std::byte* get_segment_data() { return segment_ ? segment_->get_memory().data() : nullptr; }
  void* get_gemr2d() const { return library_.gemr2d[std::to_underlying(routine_.precision)]; }

  PlacementRequest make_request() const {
    return {.library = library_.serial,
            .call = serial_,
            .is_collective = true,
            .host_seconds = host_seconds_,
            .extra_seconds = estimate_assembly_seconds(call_, grid_, assembled_.get_segment_bytes(),
                                                       transport_)};
  }

  Objection place_call() {
    const std::uint64_t node_bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
    if (assembled_.get_segment_bytes() > node_bytes) return to_outcome(SkipReason::no_memory);
    if (!library_.serial.routines.has_routine(routine_))
      return to_outcome(SkipReason::library_incomplete);
    placement_.reset();
    serial_ = assembled_.make_serial_call(get_segment_data());
    auto placement = decide_placement(engine_, make_request());
    if (!placement) return to_outcome(placement.error());
    placement_ = std::make_unique<Placement>(std::move(*placement));
    return std::nullopt;
  }

  /// A call that stays on the host even with shared memory needs no segment, and only one vote.
  Objection create_segment() {
    if (const Objection objection = place_call()) return objection;
    segment_ =
        std::make_unique<GridSegment>(engine_.get_resources().memory_usage,
                                      assembled_.get_segment_bytes(), grid_.get_rank_count() - 1);
    return std::nullopt;
  }

  void select_transport(std::uint64_t token) {
    Objection objection;
    try {
      if (!grid_.is_root()) segment_ = std::make_unique<GridSegment>(token);
    } catch (const std::exception&) {
      objection = Outcome::fallback;
    }
    if (agree(objection)) transport_ = Transport::gemr2d;
    if (grid_.is_root()) {
      segment_->stop_offering();
    } else if (transport_ == Transport::gemr2d) {
      segment_.reset();
    }
  }

  Objection prepare_segment() {
    const bool is_shared = transport_ == Transport::shared_memory;
    if (!is_shared &&
        (get_gemr2d() == nullptr || !std::ranges::all_of(call_.matrices, is_supported_by_gemr2d)))
      return to_outcome(SkipReason::unsupported);
    // Plans keep their arrays' addresses, and the transport may have changed the cost.
    if (const Objection objection = grid_.is_root() ? place_call() : Objection{}) return objection;
    if (segment_)
      segment_->get_memory().populate_part(grid_.get_rank(),
                                           is_shared ? grid_.get_rank_count() : 1);
    return std::nullopt;
  }

  void move_matrices(CopyDirection direction) {
    for (const Operand operand : all_operands) {
      const Shape shape = direction == CopyDirection::gather
                              ? get_operand_access(call_, operand).read
                              : assembled_.get_result_shape(operand);
      if (shape.empty()) continue;
      const Redistribution redistribution{direction, call_.get_matrix(operand),
                                          assembled_.get_matrix(operand, get_segment_data()), shape,
                                          routine_.precision};
      if (transport_ == Transport::shared_memory) {
        copy_local_blocks(redistribution);
      } else {
        run_gemr2d(get_gemr2d(), grid_, redistribution);
      }
    }
  }

  Objection compute() {
    const ExecutionResult result = routine_.is_blas()
                                       ? execute_without_host()
                                       : execute_placement(*placement_, make_request(), caller_);
    if (const Objection objection = find_objection(result)) return objection;
    return assembled_.get_info() != 0 ? to_outcome(SkipReason::unusual_input) : Objection{};
  }

  /// After a fault, all ranks recompute the call sooner than the root would finish its tiles.
  ExecutionResult execute_without_host() const {
    ExecutionResult result = execute_first_plan(placement_->plans, placement_->shares, {});
    for (const auto& [index, error] : result.faults)
      placement_->devices[index]->report_failure(serial_, error, placement_->shares[index].device);
    return result;
  }

  CallResult record_success(double seconds) const {
    RoutineCounters& counters = engine_.job.routines[interception_.hook.get_counter_index()];
    const auto nanoseconds = static_cast<std::uint64_t>(seconds * 1e9);
    ++counters.estimated;
    if (reports_estimates()) {
      counters.offloaded_nanoseconds += nanoseconds;
      counters.saved_nanoseconds += static_cast<std::int64_t>((host_seconds_ - seconds) * 1e9);
    }
    return {.outcome = Outcome::offloaded, .is_complete = true, .device_nanoseconds = nanoseconds};
  }

  Engine& engine_;
  const Interception& interception_;
  CallerState& caller_;
  const ScalapackCall& call_;
  const Routine routine_ = call_.arguments.routine.get_serial();
  const ScalapackLibrary& library_ = ScalapackLibrary::get_for_call(interception_);
  GridVote& vote_ = *interception_.vote;
  const ProcessGrid& grid_ = vote_.grid;
  const double host_seconds_ = estimate_scalapack_seconds(
      call_, grid_, library_.serial.host.get_rates(engine_.get_thread_count()));
  AssembledCall assembled_{call_};
  Transport transport_ = Transport::shared_memory;
  std::unique_ptr<GridSegment> segment_;  ///< on the ranks that access it
  MathCall serial_;
  std::unique_ptr<Placement> placement_;  ///< on the root
};

}  // namespace

CallResult dispatch_collective_call(Engine& engine, const Interception& interception,
                                    CallerState& caller) {
  if (!caller.rounds_to_nearest()) return {to_outcome(SkipReason::rounding_mode)};
  const auto call = decode_scalapack_call(
      {interception.hook.get_scalapack_routine(), interception.frame}, interception.vote->grid);
  if (!call) return {to_outcome(call.error())};
  CollectiveCall collective{engine, interception, caller, *call};
  return engine.is_predicting() ? collective.predict() : collective.run();
}

}  // namespace offramp
