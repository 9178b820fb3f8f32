#include "offload/calibration/calibration.hpp"

#include <cmath>
#include <ranges>
#include <thread>

#include "base/cpu_allocation.hpp"
#include "base/host_memory.hpp"
#include "base/shared_memory.hpp"
#include "base/text.hpp"
#include "device/host_library.hpp"
#include "offload/calibration/sample_problem.hpp"
#include "offload/plan/build_plans.hpp"

namespace offramp {
namespace {

/// Returns the seconds that a call computes, or nothing if it cannot run.
using TimeCall = std::function<std::optional<double>(const MathCall&)>;

/// Calls `visit(routine, has_vectors)` for each row of a table, with the real routine if there is
/// one.
void for_each_row(const std::function<void(Routine, bool)>& visit) {
  for (std::size_t index = 0; index < family_count; ++index) {
    const Routine routine{static_cast<Family>(index), Precision::d};
    if (Routine{routine.family, Precision::z}.is_level2()) continue;  // bound by memory
    visit(routine, false);
    if (routine.is_lapack() && routine.get_lapack_row().kind >= ProblemKind::eigen)
      visit(routine, true);
  }
}

MathCall make_sample_call(Routine routine, bool has_vectors, std::int64_t size) {
  // Powers of two conflict in caches. An FFT needs small prime factors.
  const std::int64_t n = routine.family == Family::fft ? size * 15 / 16 : size + (size / 16);
  if (routine.family == Family::fft)
    return resize_call(
        FftCall{.shape{.is_double = is_double(routine.precision)}, .flags = fftw_estimate_flag}, n);
  if (routine.is_level3()) return make_square_call(routine, n, {});
  LapackCall call{.routine = routine, .allows_any_algorithm = routine.family == Family::geev};
  if (has_vectors && call.has(Argument::jobz))
    call.jobz = call.get_kind() == ProblemKind::svd ? 'S' : 'V';
  if (has_vectors && call.has(Argument::jobu)) call.jobu = call.jobvt = 'S';
  return make_square_call(call, n);
}

/// Returns the shortest of a few runs on fresh inputs. `library` sizes LAPACK's workspaces.
std::optional<double> time_sample(MathCall call, const MathLibrary* library,
                                  const TimeCall& time_call) {
  std::optional<SampleProblem> lapack_sample;
  std::vector<double> values;
  if (auto* lapack = std::get_if<LapackCall>(&call)) {
    lapack_sample.emplace(*lapack, library);
  } else if (auto* blas = std::get_if<BlasCall>(&call)) {
    // Small in both precisions, and not 0, which the reference BLAS would skip.
    values.assign(all_operands.size() * 2 * blas->n * blas->n,
                  std::bit_cast<double>(0x3580000035800000));
    *blas = make_square_call(blas->routine, blas->n, Location::from_pointer(values.data()));
  } else {
    auto& fft = std::get<FftCall>(call);
    values.resize(2 * fft.point_count);
    fft.input = fft.output = Location::from_pointer(values.data());
  }
  double min_seconds = HUGE_VAL;
  const Stopwatch stopwatch;
  for (int run = 0; run < 2 || (run < 8 && stopwatch.get_seconds() < 0.01); ++run) {
    const std::optional<double> seconds =
        time_call(lapack_sample ? lapack_sample->reset_inputs() : call);
    if (!seconds) return std::nullopt;
    min_seconds = std::min(min_seconds, *seconds);
  }
  return min_seconds;
}

/// Returns zeros if the routine cannot run.
EfficiencyCurve measure_curve(PerformanceProfile profile, Routine routine, bool has_vectors,
                              double max_seconds, const MathLibrary* library,
                              const TimeCall& time_call) {
  constexpr double fill_seconds_per_element = 5e-9;
  constexpr std::uint64_t bytes_per_element = 200;  // of all matrices and workspaces, on both sides
  const EfficiencyCurve built_in = profile.efficiencies->get_curve(routine, has_vectors);
  EfficiencyTable table = *profile.efficiencies;
  profile.efficiencies = &table;
  EfficiencyCurve& curve = table.get_curve(routine, has_vectors) = {};
  for (std::size_t i = 0; i < curve.size(); ++i) {
    const auto element_count =
        static_cast<std::uint64_t>(efficiency_sizes[i] * efficiency_sizes[i]);
    const MathCall call = make_sample_call(routine, has_vectors, efficiency_sizes[i]);
    const WorkItems work = list_work(call);
    if (i > 0) {
      curve[i] = curve[i - 1] * (built_in[i - 1] > 0 ? built_in[i] / built_in[i - 1] : 1);
      curve[i] = std::min(curve[i], std::max(curve[i - 1], built_in[i]) * 1.25F);
      const double seconds = profile.estimate_seconds(work) +
                             (fill_seconds_per_element * static_cast<double>(element_count));
      if (seconds > max_seconds ||
          element_count * bytes_per_element > read_host_memory().available_bytes)
        continue;
    }
    const std::optional<double> seconds = time_sample(call, library, time_call);
    if (seconds) curve[i] = static_cast<float>(profile.infer_efficiency(work.front(), *seconds));
    if (curve[0] == 0) break;
  }
  return curve;
}

double measure_transfer_rate(Context& context) {
  std::vector<std::byte> host(std::min({96 * MiB, context.get_device_pool().get_working_limit(),
                                        read_host_memory().available_bytes / 4}));
  const Pool::Block buffer = context.get_device_pool().acquire_block(host.size());
  Stream stream{context};
  // A slow network shows its rate on a small part.
  for (std::uint64_t bytes = std::min(host.size(), MiB);;
       bytes = std::min(host.size(), 8 * bytes)) {
    const double seconds = measure_min_seconds([&] {
      stream.upload({*buffer}, host.data(), 0, {bytes});
      stream.download(host.data(), 0, {*buffer}, {bytes}).wait();
    });
    if (bytes == host.size() || seconds > 0.06) return 2 * static_cast<double>(bytes) / seconds;
  }
}

// After a pause, because a real call finds every thread asleep.
double measure_call_seconds(DeviceContext& device) {
  std::array<double, 11> seconds{};
  for (double& sample : seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
    sample = measure_seconds([&] { warm_up(device); });
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

/// Returns the seconds of each launch since the trace's count was reset.
std::vector<double> list_launch_seconds(const Trace& trace) {
  std::vector<double> seconds;
  for (const auto& entry :
       std::span{trace.entries}.first(std::min<std::size_t>(trace.count, trace.entries.size()))) {
    if (entry.span.bytes == 0)
      seconds.push_back(std::chrono::duration<double>(entry.span.end - entry.span.start).count());
  }
  return seconds;
}

}  // namespace

Measurement measure_host(const MathLibrary& library, double max_seconds) {
  const std::string path = library.get_path();
  const PerformanceProfile profile{
      HostLibrary{path}.get_rates(CpuAllocation::get_for_this_process().thread_count)};
  const TimeCall time_call = [&](const MathCall& call) {
    return measure_seconds([&] {
      std::visit(Overloaded{[](const FftCall&) {},
                            [&](const auto& typed_call) { library.run(typed_call); }},
                 call);
    });
  };
  Measurement result{path, profile.hardware, {.efficiencies = *profile.efficiencies}};
  for_each_row([&](Routine row, bool has_vectors) {
    for (const Routine routine : {row, Routine{row.family, Precision::z}}) {
      if (routine.family == Family::fft || !library.has_routine(routine)) continue;
      result.calibration.efficiencies.get_curve(routine, has_vectors) =
          measure_curve(profile, routine, has_vectors, max_seconds, &library, time_call);
    }
  });
  return result;
}

Measurement measure_device(const Backend& backend,
                           const std::function<std::unique_ptr<Device>()>& open_device,
                           double max_seconds) {
  // The trace times each launch apart from the transfers.
  const SharedMemory trace_memory{create_shared_file("offramp-trace", sizeof(Trace))};
  Trace& trace = trace_memory.as<Trace>();
  const int thread_count = CpuAllocation::get_for_this_process().thread_count;
  ProcessResources resources{thread_count, &trace};
  DeviceCounters counters{.device_code = 1};

  const Stopwatch since_start;
  DeviceContext device{open_device(), {}, resources, counters};
  const DeviceInfo& info = device.get_context().get_info();
  const PerformanceProfile profile{info.hardware, backend, thread_count};
  Measurement result{
      std::string{info.description.view()}, info.hardware, {.latencies = profile.latencies}};
  Calibration& calibration = result.calibration;
  if (!info.compiles_kernels) warm_up(device);
  calibration.latencies.start_seconds = since_start.get_seconds();
  calibration.latencies.call_seconds = measure_call_seconds(device);
  calibration.transfer_rate = measure_transfer_rate(device.get_context());

  double launch_latency = HUGE_VAL;
  for (int run = 0; run < 10; ++run) {
    trace.count = 0;
    warm_up(device);
    launch_latency = std::min(launch_latency, list_launch_seconds(trace).at(0));
  }
  const TimeCall time_call = [&](MathCall call) -> std::optional<double> {
    // Only a plan that runs this row's own routine counts.
    const Routine routine = list_work(call).front().routine;
    PlanList plans = build_plans(call, {}).value();
    const CostModel model{profile, thread_count, {{profile, info, unlimited, unlimited}}};
    std::erase_if(plans, [&](const auto& plan) {
      return plan->list_workloads(model).front().device_work.front().routine != routine;
    });
    trace.count = 0;
    const ExecutionResult outcome = execute_first_plan(plans, std::array{DeviceShare{&device}}, {});
    if (!outcome.faults.empty() && !outcome.is_out_of_memory()) throw outcome.faults.front().error;
    if (!outcome.is_complete) return std::nullopt;
    const double seconds = std::ranges::fold_left(list_launch_seconds(trace), 0.0, std::plus{});
    return std::max(seconds - launch_latency, seconds / 4);
  };
  const auto [real, complex] = info.has_doubles ? std::pair{Precision::d, Precision::z}
                                                : std::pair{Precision::s, Precision::c};
  for_each_row([&](Routine row, bool has_vectors) {
    for (const Routine routine : {Routine{row.family, real}, Routine{row.family, complex}}) {
      if (!routine.is_valid()) continue;
      calibration.efficiencies.get_curve(routine, has_vectors) =
          measure_curve(profile, routine, has_vectors, max_seconds, nullptr, time_call);
    }
  });
  return result;
}

std::string format_table(const EfficiencyTable& table) {
  std::string text;
  for_each_row([&](Routine routine, bool has_vectors) {
    const auto format_curve = [&](Precision precision) {
      const EfficiencyCurve& curve = table.get_curve({routine.family, precision}, has_vectors);
      const auto format_value = [](float value) { return fmt::format("{:.2g}", value); };
      const bool exists = Routine{routine.family, precision}.is_valid();
      return !exists || curve[0] == 0
                 ? ""
                 : join_text(curve | std::views::transform(format_value), ", ");
    };
    text +=
        fmt::format("{{\"{}{}\", {{{}}}, {{{}}}}},\n", routine.get_family_name(),
                    has_vectors ? "+" : "", format_curve(Precision::d), format_curve(Precision::z));
  });
  return text;
}

}  // namespace offramp
