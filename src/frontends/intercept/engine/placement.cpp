#include "frontends/intercept/engine/placement.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "offload/calibration_file.hpp"

namespace offramp {
namespace {

/// A call that must be placed by its arguments alone is charged this share of the devices' start.
constexpr double start_share_without_history = 0.02;

/// What a thread's earlier calls contribute to placement.
struct ThreadHistory {
  const Engine* owner = nullptr;
  double start_credit = 0;  ///< modeled seconds that the devices have had for starting
  OperandHistory operands;
};

ThreadHistory& get_thread_history(const Engine& engine) {
  constinit thread_local ThreadHistory history;
  if (history.owner != &engine) history = {&engine};  // a forked child has a new engine
  return history;
}

struct RankedPlans {
  PlanList plans;
  CostEstimate best_cost;
};

class PlacementDecision {
 public:
  PlacementDecision(Engine& engine, const PlacementRequest& request)
      : engine_{engine}, request_{request} {}

  std::expected<Placement, SkipReason> decide() {
    devices_ = engine_.get_working_devices(
        engine_.get_worker_thread_limit(call_, library_.host.get_thread_limit()));
    if (devices_.empty()) return std::unexpected{SkipReason::no_device};
    if (!routine_.is_level3()) devices_.resize(1);

    observe_inputs();

    // Opening a device takes up to a second, so the call must first be faster on the best possible
    // one.
    double start_seconds = 0;
    for (const JobDevice* device : devices_) start_seconds += get_latencies(*device).start_seconds;
    if (!engine_.is_forced() && (!may_use_history() || history_.start_credit < start_seconds)) {
      std::vector<DeviceModel> best_cases;
      best_cases.reserve(devices_.size());
      for (const JobDevice* device : devices_) best_cases.push_back(device->get_best_case_model());
      const auto ranked = rank_plans(make_cost_model(std::move(best_cases)), call_);
      if (!ranked) return std::unexpected{ranked.error()};
      if (const auto reason = amortize_setup({ranked->best_cost.seconds, start_seconds}))
        return std::unexpected{*reason};
    }

    Placement placement;
    std::vector<DeviceModel> models;
    if (const auto reason = open_devices(placement, models)) return std::unexpected{*reason};
    restrict_residency();
    placement.residency = residency_;
    CostModel model = make_cost_model(std::move(models));
    placement.host_seconds = host_seconds_;
    for (std::size_t i = 0; i < model.devices.size() && routine_.is_level3(); ++i) {
      // A forced call is split evenly, so that every device gets a part.
      placement.shares[i].weight =
          engine_.is_forced() ? 1 : 1 / model.devices[i].profile.estimate_seconds(work_);
    }
    if (engine_.is_forced()) {
      return build_plans(call_, make_options(nullptr, call_)).transform([&](PlanList&& plans) {
        placement.plans = std::move(plans);
        return std::move(placement);
      });
    }
    if (engine_.job.settings.is_timed && request_.host_seconds == 0) record_break_even(model);
    auto ranked = rank_plans(model, call_);
    if (!ranked) return std::unexpected{ranked.error()};
    if (const auto reason = amortize_setup(ranked->best_cost)) return std::unexpected{*reason};
    placement.plans = std::move(ranked->plans);
    placement.model = std::move(model);
    return placement;
  }

 private:
  static const Latencies& get_latencies(const JobDevice& device) {
    return device.calibration != nullptr ? device.calibration->latencies
                                         : device.name.get_backend().latencies;
  }

  /// Equal inputs must give equal vectors, and equal calls equal bits on every rank.
  bool may_use_history() const {
    return !returns_vectors(call_) && !engine_.must_match_other_ranks() && !request_.is_collective;
  }

  PlanOptions make_options(const CostModel* model, const MathCall& call) const {
    return {&library_.routines, model, engine_.job.settings.max_tile_size,
            &call == &call_ ? residency_ : Residency{}};
  }

  /// Even where history must not affect placement, a resident operand saves its upload.
  void observe_inputs() {
    if (engine_.job.settings.no_residency || request_.is_collective) return;
    residency_ = history_.operands.observe_inputs(call_);
    for (RecurringOperand& input : residency_.inputs) {
      input.request.should_track &= engine_.may_track_writes();
      if (!may_use_history()) input.unchanged_share = 0;
    }
  }

  /// Once the devices are open.
  void restrict_residency() {
    if (engine_.is_predicting()) return;
    history_.operands.check_memory(residency_, engine_.get_resources().write_tracker);
    // For a worker, keeping a result costs more than uploading it again.
    if (devices_.front()->is_worker() && !engine_.is_forced()) residency_.output = {};
  }

  /// Keeps those that open and have the call's precision. Returns a reason if none does.
  std::optional<SkipReason> open_devices(Placement& placement, std::vector<DeviceModel>& models) {
    SkipReason reason = SkipReason::unsupported;
    for (JobDevice* device : devices_) {
      try {
        DeviceContext* context = engine_.is_predicting() ? nullptr : &device->get_context();
        const DeviceModel model = device->get_model();
        if (!model.info.can_run(work_.front().routine)) continue;
        models.push_back(model);
        placement.shares.push_back({context});
        placement.devices.push_back(device);
      } catch (const Error& error) {
        device->report_failure(call_, error, nullptr, request_.can_fall_back);
        reason = error.get_code() == ErrorCode::out_of_memory ? SkipReason::no_memory
                                                              : SkipReason::no_device;
      }
    }
    devices_ = placement.devices;
    return devices_.empty() ? std::optional{reason} : std::nullopt;
  }

  HardwareRates get_host_rates() const {
    const auto* fft = std::get_if<FftCall>(&call_);
    const bool is_mkl = library_.host.get_kind() == HostLibrary::Kind::mkl;
    if (fft == nullptr || (is_mkl && !fft->relative_host_time))
      return library_.host.get_rates(engine_.get_thread_count());
    return get_cpu_rates(std::clamp<int>(fft->planner_thread_count, 1, engine_.get_thread_count()));
  }

  /// `models` are those of `devices_`. Also sets `host_seconds_`.
  CostModel make_cost_model(std::vector<DeviceModel> models) {
    CostModel model{PerformanceProfile{get_host_rates()}, engine_.get_thread_count(),
                    std::move(models)};
    // The host and a CPU worker have the same cores, so comparing a measured rate with a built-in
    // one would let the error of the built-in one decide.
    const Calibration* host_calibration = engine_.find_calibration([&] {
      if (library_.calibration_key == 0)
        library_.calibration_key = get_calibration_key(library_.host);
      return library_.calibration_key.load();
    });
    const auto is_uncalibrated_worker = [](const JobDevice* device) {
      return device->is_worker() && device->calibration == nullptr;
    };
    if (std::ranges::any_of(devices_, is_uncalibrated_worker)) host_calibration = nullptr;
    if (host_calibration != nullptr) model.host.efficiencies = &host_calibration->efficiencies;

    for (std::size_t i = 0; i < devices_.size(); ++i) {
      const JobDevice& device = *devices_[i];
      PerformanceProfile& profile = model.devices[i].profile;
      const bool has_same_library =
          profile.hardware.library_index == model.host.hardware.library_index &&
          (library_.host.is_openblas() || library_.host.get_kind() != HostLibrary::Kind::optimized);
      if (device.is_worker() && (routine_ == fft_routine || has_same_library)) {
        profile.efficiencies = model.host.efficiencies;  // or noise would decide between equals
      } else if (device.calibration != nullptr && profile.efficiencies != nullptr &&
                 (!device.is_worker() || host_calibration != nullptr)) {
        profile.efficiencies = &device.calibration->efficiencies;
      }
      if (!device.is_worker() && !request_.is_collective)
        profile.share_among(engine_.count_ranks_per_device());
    }
    host_seconds_ =
        request_.host_seconds > 0 ? request_.host_seconds : model.host.estimate_seconds(work_);
    return model;
  }

  /// Returns the plans that are faster than the host, if the devices are running.
  std::expected<RankedPlans, SkipReason> rank_plans(const CostModel& model,
                                                    const MathCall& call) const try {
    const double host_seconds =
        &call == &call_ ? host_seconds_ : model.host.estimate_seconds(list_work(call));
    if (!residency_.saves_uploads() &&
        !exceeds_min_speedup(estimate_min_seconds(model, call) + request_.extra_seconds,
                             host_seconds))
      return std::unexpected{SkipReason::host_is_faster};
    auto plans = build_plans(call, make_options(&model, call));
    if (!plans) return std::unexpected{plans.error()};

    std::multimap<std::pair<bool, double>, std::pair<std::unique_ptr<ExecutionPlan>, CostEstimate>>
        by_rank;
    SkipReason reason = SkipReason::unsupported;
    for (auto& plan : *plans) {
      CostEstimate cost = estimate_cost(model, plan->list_workloads(model));
      cost.seconds += request_.extra_seconds;
      if (std::isfinite(cost.seconds)) reason = SkipReason::host_is_faster;
      const std::pair rank{plan->is_last_resort(), cost.seconds};
      if (exceeds_min_speedup(cost.seconds, host_seconds))
        by_rank.emplace(rank, std::pair{std::move(plan), cost});
    }
    if (by_rank.empty()) return std::unexpected{reason};
    RankedPlans ranked{.best_cost = by_rank.begin()->second.second};
    for (auto& [rank, entry] : by_rank) ranked.plans.push_back(std::move(entry.first));
    return ranked;
  } catch (const Error&) {  // no tile fits
    return std::unexpected{SkipReason::no_memory};
  }

  /// Returns a reason if the call does not amortize what remains of the setup. The devices then
  /// start while the host works.
  std::optional<SkipReason> amortize_setup(const CostEstimate& cost) const {
    double& credit = history_.start_credit;
    if (!may_use_history()) {
      // An MPI job is assumed to run long enough.
      const double share = engine_.must_match_other_ranks() || request_.is_collective
                               ? 0
                               : start_share_without_history;
      if (cost.seconds + (share * cost.setup_seconds) >= host_seconds_)
        return SkipReason::too_small;
      credit = std::max(credit, cost.setup_seconds);  // later calls find the devices running
      return std::nullopt;
    }
    const double remaining = std::max(0.0, cost.setup_seconds - credit);
    if (exceeds_min_speedup(cost.seconds + remaining, host_seconds_)) {
      credit = std::max(credit, cost.setup_seconds);
      return std::nullopt;
    }
    credit += host_seconds_;
    for (JobDevice* device : devices_) device->start_in_background();
    return SkipReason::device_starting;
  }

  /// For the report: about the minimum work at which a square call like this one is faster.
  void record_break_even(const CostModel& model) const {
    if (library_.has_break_even[routine_.get_index()].exchange(true)) return;
    for (std::int64_t n = 32; n < 50'000; n += n / 8) {
      if (!rank_plans(
              model,
              resize_call(call_, routine_ == fft_routine ? round_up<std::int64_t>(n, 32) : n)))
        continue;
      const std::uint64_t work = n * n * (routine_ == fft_routine ? 1 : n);
      return store_minimum(engine_.job.profiles[routine_.get_index()].break_even_work,
                           std::max(work, library_.get_min_work(routine_, engine_.job.settings)));
    }
  }

  Engine& engine_;
  const PlacementRequest& request_;
  const MathCall& call_ = request_.call;
  const InterceptedLibrary& library_ = request_.library;
  const Routine routine_ = get_routine(call_);
  const WorkItems work_ = list_work(call_);
  ThreadHistory& history_ = get_thread_history(engine_);
  Residency residency_;
  std::vector<JobDevice*> devices_;
  double host_seconds_ = 0;
};

}  // namespace

OperandHistory& get_operand_history(const Engine& engine) {
  return get_thread_history(engine).operands;
}

std::expected<Placement, SkipReason> decide_placement(Engine& engine,
                                                      const PlacementRequest& request) {
  return PlacementDecision{engine, request}.decide();
}

}  // namespace offramp
