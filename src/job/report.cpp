#include "job/report.hpp"

#include <algorithm>
#include <numeric>

#include "calls/symbol_mangling.hpp"
#include "job/reason_texts.hpp"
#include "job/regions.hpp"

namespace offramp {
namespace {

double to_seconds(std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; }

Json build_size_rows(const RoutineProfile& profile) {
  Json sizes = Json::array();
  for (std::size_t power = 0; power < profile.by_work.size(); ++power) {
    const SizeCounters& counters = profile.by_work[power];
    if (counters.calls == 0) continue;
    sizes.push_back({{"work", std::uint64_t{1} << power},
                     {"calls", counters.calls.load()},
                     {"offloaded", counters.offloaded.load()},
                     {"host_seconds", to_seconds(counters.host_nanoseconds)},
                     {"offloaded_seconds", to_seconds(counters.offloaded_nanoseconds)}});
  }
  return sizes;
}

/// Thread time by `Outcome`.
using OutcomeSeconds = std::array<double, reason_texts.size() + 1>;

OutcomeSeconds sum_by_outcome(std::span<const RoutineCounters> routines) {
  OutcomeSeconds seconds{};
  for (const RoutineCounters& counters : routines) {
    for (std::size_t index = 0; index < seconds.size(); ++index)
      seconds[index] += to_seconds(counters.nanoseconds[index]);
  }
  return seconds;
}

double sum_seconds(std::span<const double> seconds) {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

/// Returns {reason: value} for the nonzero `values`, which are in the order of `reason_texts`.
Json build_reason_map(const auto& values, std::size_t count = reason_texts.size()) {
  Json reasons = Json::object();
  for (std::size_t index = 0; index < std::min(count, values.size()); ++index) {
    if (values[index] > 0) reasons[reason_texts[index].key] = values[index];
  }
  return reasons;
}

void sort_by_seconds(Json& rows) {
  std::ranges::stable_sort(rows.get_ref<Json::array_t&>(), std::greater{},
                           [](const Json& row) { return row.at("seconds").get<double>(); });
}

Json build_other_routines(const JobState& state) {
  Json rows = Json::array();
  for (const OtherRoutine& routine : state.other_routines) {
    if (routine.key == 0) break;
    rows.push_back({{"name", routine.name.view()}, {"seconds", to_seconds(routine.nanoseconds)}});
  }
  sort_by_seconds(rows);
  return rows;
}

// Where calls overlap, their wall time is divided in proportion to their thread time.
Json build_time_division(const JobState& state, const Json& other_routines, double seconds) {
  const OutcomeSeconds by_outcome = sum_by_outcome(state.routines);
  const double host = sum_seconds(std::span{by_outcome}.first(reason_texts.size()));
  double other = 0;
  for (const Json& row : other_routines) other += row.at("seconds").get<double>();
  const double thread_seconds = by_outcome.back() + host + other;
  const double library_seconds =
      std::min({seconds, thread_seconds, to_seconds(state.library_chain.nanoseconds)});
  const double scale = thread_seconds > 0 ? library_seconds / thread_seconds : 0;
  return {{"library_seconds", library_seconds},
          {"offloaded_seconds", scale * by_outcome.back()},
          {"host_seconds", scale * host},
          {"other_routine_seconds", scale * other},
          {"outside_seconds", seconds - library_seconds},
          {"thread_seconds", thread_seconds},
          {"unfinished", state.running_calls.load()}};
}

Json build_potential(const JobState& state, const Json& time, double run_seconds) {
  const OffloadPotential& potential = state.potential;
  constexpr double max_share = 0.9999;
  const auto get_speedup = [&](double share) { return 1 / (1 - std::min(share, max_share)); };
  const double share =
      std::min(max_share, to_seconds(potential.considered_chain.nanoseconds) / run_seconds);
  const double transfer_share = to_seconds(potential.link_nanoseconds) /
                                to_seconds(std::max<std::uint64_t>(potential.nanoseconds, 1));

  const double library_seconds = time.at("library_seconds");
  const double plain_seconds =
      std::max(library_seconds, run_seconds - to_seconds(potential.prediction_chain.nanoseconds));
  const double offloaded_seconds =
      std::min(library_seconds, to_seconds(potential.offloaded_chain.nanoseconds));
  const double gpu_seconds = to_seconds(potential.gpu_nanoseconds);
  const double startup_seconds = to_seconds(potential.startup_nanoseconds);
  const OutcomeSeconds by_outcome = sum_by_outcome(state.routines);
  return {{"calls", potential.calls.load()},
          {"unfinished", potential.calls - potential.ended_calls},
          {"bytes", potential.bytes.load()},
          {"share", share},
          {"speedup_bound", get_speedup(share)},
          {"speedup_bound_over_pcie", get_speedup(share * (1 - transfer_share))},
          {"gpu", state.predicted_gpu.description.view()},
          {"offloaded_calls", potential.offloaded_calls.load()},
          {"offloaded_seconds", offloaded_seconds},
          {"library_share", by_outcome[std::to_underlying(Outcome::offload_never)] /
                                std::max(time.at("thread_seconds").get<double>(), 1e-9)},
          {"amdahl_limit", get_speedup(offloaded_seconds / plain_seconds)},
          {"library_amdahl_limit", get_speedup(library_seconds / plain_seconds)},
          {"gpu_seconds", gpu_seconds},
          {"startup_seconds", startup_seconds},
          {"predicted_speedup",
           get_speedup((offloaded_seconds - gpu_seconds - startup_seconds) / plain_seconds)},
          {"stayed_seconds", build_reason_map(by_outcome, reason_count)}};
}

std::uint64_t count_calls(const JobState& state, std::size_t index) {
  std::uint64_t calls = 0;
  const std::size_t row_count =
      std::min<std::size_t>(state.used_row_count + 1, JobState::max_row_count);
  for (const CallCounts& row : std::span{state.counts}.first(row_count)) calls += row[index];
  return calls;
}

Json build_routine_row(const JobState& state, std::size_t index, std::uint64_t calls) {
  const RoutineCounters& counters = state.routines[index];
  // Under --offload never, the recorded reasons are those that a GPU would have.
  const bool is_predicted = state.settings.mode == OffloadMode::never;
  std::array<std::uint64_t, reason_count + 1> skipped{};
  std::uint64_t counted = counters.offloaded + counters.fallbacks;
  for (std::size_t reason = 0; reason < reason_count; ++reason) {
    if (!is_predicted || reason == std::to_underlying(SkipReason::workspace_query))
      counted += skipped[reason] = counters.skipped[reason];
  }
  (is_predicted ? skipped.back() : skipped.front()) += calls - std::min(calls, counted);
  OutcomeSeconds by_outcome = sum_by_outcome({&counters, 1});
  const double seconds = sum_seconds(by_outcome);
  if (is_predicted) {
    by_outcome = {};
    by_outcome[std::to_underlying(Outcome::offload_never)] = seconds;
  }

  const bool has_estimate = counters.estimated == counters.offloaded;
  Json row{{"name", get_counter_name(index).view()},
           {"calls", calls},
           {"offloaded", counters.offloaded.load()},
           {"fallbacks", counters.fallbacks.load()},
           {"recomputed", counters.recomputed.load()},
           {"shared", counters.shared.load()},
           {"offloaded_seconds", to_seconds(counters.offloaded_nanoseconds)},
           {"estimated_saving_seconds",
            has_estimate ? Json(static_cast<double>(counters.saved_nanoseconds) * 1e-9) : Json()},
           {"stayed", build_reason_map(skipped)},
           {"seconds", seconds},
           {"stayed_seconds", build_reason_map(by_outcome)}};
  if (!state.settings.is_timed) return row;
  const RoutineProfile& profile = state.profiles[index];
  row["sizes"] = build_size_rows(profile);
  row["considered_work"] = profile.considered_work.load();
  row["break_even_work"] =
      profile.break_even_work != 0 ? Json(profile.break_even_work.load()) : Json();
  return row;
}

Json collect_unique_names(std::span<const NameList> lists) {
  Json names = Json::array();
  for (const NameList& list : lists) {
    for (const NameList::Name& name : list.get_names()) {
      if (std::count(names.begin(), names.end(), Json(name.view())) == 0)
        names.push_back(name.view());
    }
  }
  return names;
}

}  // namespace

Json build_report(JobState& state, const std::vector<std::string>& command, double seconds) {
  Json routines = Json::array();
  for (std::size_t index = 0; index < counter_count; ++index) {
    if (const std::uint64_t calls = count_calls(state, index))
      routines.push_back(build_routine_row(state, index, calls));
  }
  sort_by_seconds(routines);
  const Json other_routines = build_other_routines(state);
  const Json time = build_time_division(state, other_routines, seconds);
  Json devices = Json::array();
  std::vector<DeviceName> names{std::from_range, state.settings.get_devices()};
  for (const DeviceCounters& row : state.device_counters) {
    if (row.device_code == 0) break;
    const DeviceName name = DeviceName::from_code(row.device_code);
    if (!std::ranges::contains(names, name)) names.push_back(name);
  }
  for (const DeviceName name : names) {
    const DeviceCounters& counters = state.get_device_counters(name);
    devices.push_back({{"name", name.to_string()},
                       {"bytes_to", counters.bytes_to.load()},
                       {"bytes_from", counters.bytes_from.load()},
                       {"bytes_reused",
                        {{"write_tracking", counters.bytes_reused_by_tracking.load()},
                         {"hash", counters.bytes_reused_by_hash.load()}}},
                       {"peak_bytes", counters.peak_bytes.load()},
                       {"budget_bytes", counters.budget_bytes.load()},
                       {"kernels", counters.kernel_count.load()}});
  }
  const std::optional<std::string> host_reason = explain_host_regions(state);
  return {
      {"schema", 1},
      {"command", command},
      {"rank", state.settings.rank >= 0 ? Json(state.settings.rank) : Json()},
      {"seconds", seconds},
      {"libraries", collect_unique_names(state.libraries)},
      {"locked_libraries", collect_unique_names({&state.locked_libraries, 1})},
      {"regions",
       {{"libraries", collect_unique_names({&state.regions.libraries, 1})},
        {"stayed", host_reason ? Json(*host_reason) : Json()}}},
      {"time", time},
      {"routines", routines},
      {"other_routines", other_routines},
      {"devices", devices},
      {"potential",
       state.settings.mode == OffloadMode::never ? build_potential(state, time, seconds) : Json()}};
}

std::string format_json(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace offramp
