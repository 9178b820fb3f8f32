// Rows for Python, OpenMP's directives and Intel's pragmas.
#include "api_rows.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp::bench {
namespace {

Arguments get_offramp_cc() { return {get_private_file("../../bin/offramp"), "cc"}; }

/// Builds launch_openmp.c with GCC and starts it on the CPU worker. It reports "ready" only if
/// its regions run there.
ScriptClient start_openmp(const TemporaryDirectory& scratch) {
  const std::string program = scratch.get_path() / "openmp";
  if (!try_run_command(
          get_offramp_cc(),
          {"-O2", "-foffload=disable", get_private_file("bench/launch_openmp.c"), "-o", program})) {
    fail(ErrorCode::unavailable, "cannot compile launch_openmp.c: GCC is required");
  }
  return {make_offramp_prefix({"--device", "cpu"}), {program}};
}

}  // namespace

void run_python_call_row(const Run& run) {
  constexpr double max_overhead = 1e-6;
  const std::string interpreter = find_python();
  if (!try_run_command({}, {interpreter, "-c", "import offramp"})) {
    fail(ErrorCode::unavailable, "{} has no offramp package", interpreter);
  }
  ScriptClient python{{},
                      {interpreter, get_private_file("bench/launch.py"),
                       get_private_file("libofframp-bench-kernels.so")}};
  ScriptClient native = start_api_client("cpu");
  for (const auto& [name, case_name] :
       {std::pair{"empty", "no arguments"}, {"scale", "two arrays and a number"}}) {
    const auto times = measure_interleaved_medians(
        run.get_round_count(11), {make_timer(python, name, run.get_size(50'000)),
                                  make_timer(native, name, run.get_size(50'000))});
    run.report({case_name, "C++ plus 1 us", (times[1] + max_overhead) / times[0], 1,
                fmt::format("{} against {}", format_seconds(times[0]), format_seconds(times[1]))});
  }
}

void run_omp_region_row(const Run& run) {
  const TemporaryDirectory scratch;
  ScriptClient baseline = Libomptarget{}.start();
  ScriptClient offramp_client = start_openmp(scratch);
  const auto times = measure_interleaved_medians(
      run.get_round_count(11), {make_timer(offramp_client, "resident", run.get_size(20'000)),
                                make_timer(baseline, "resident", run.get_size(20'000))});
  run.report(make_result("8 resident arrays", "libomptarget", times[0], times[1], 4));
}

void run_omp_stream_row(const Run& run) {
  const TemporaryDirectory scratch;
  ScriptClient client = start_openmp(scratch);
  const auto times = measure_interleaved_medians(
      run.get_round_count(11), {make_timer(client, "device-triad", run.get_size(10)),
                                make_timer(client, "host-triad", run.get_size(10))});
  run.report(make_result("triad on 805 MB", "host OpenMP", times[0], times[1], 0.95));
}

void run_pragma_empty_row(const Run& run) {
  const TemporaryDirectory scratch;
  const std::string program = scratch.get_path() / "pragma";
  if (!try_run_command(get_offramp_cc(),
                       {"-O2", get_private_file("bench/launch_pragma.c"), "-o", program})) {
    fail(ErrorCode::unavailable,
         "cannot compile launch_pragma.c: GCC and the pragma translator are required");
  }
  ScriptClient offramp_client{{}, {program}};
  ScriptClient native = start_api_client("cpu");
  const std::int64_t count = run.get_size(50'000);
  const auto times = measure_interleaved_medians(
      run.get_round_count(11),
      {make_timer(offramp_client, "empty", count), make_timer(native, "empty", count),
       make_timer(offramp_client, "resident", count)});
  run.report(
      {"empty", "2 us, API + 0.3", std::max(2e-6, times[1] + 0.3e-6) / times[0], 1,
       fmt::format("{} against the API's {}; {} with two arrays and two scalars",
                   format_seconds(times[0]), format_seconds(times[1]), format_seconds(times[2]))});

  const auto compile = [&](const Arguments& compiler) {
    return [&, compiler] {
      return measure_seconds([&] {
        if (!try_run_command(
                compiler, {"-O2", "-fopenmp", "-c", get_private_file("bench/launch_openmp.c"), "-o",
                           program + ".o"})) {
          fail(ErrorCode::failed, "{} failed to compile launch_openmp.c", compiler[0]);
        }
      });
    };
  };
  const auto compile_times = measure_interleaved_medians(
      run.get_round_count(21), {compile(get_offramp_cc()), compile({"gcc"})});
  run.report(
      make_result("compiling a file with none", "gcc", compile_times[0], compile_times[1], 0.95));
}

}  // namespace offramp::bench
