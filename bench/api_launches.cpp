// Rows for launch latency on the CPU worker.
#include <algorithm>

#include "api_rows.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp::bench {

Result make_result(std::string case_name, std::string peer, double offramp_seconds,
                   double baseline_seconds, double target) {
  return {std::move(case_name), std::move(peer), baseline_seconds / offramp_seconds, target,
          fmt::format("{} against {}", format_seconds(offramp_seconds),
                      format_seconds(baseline_seconds))};
}

Pocl::Pocl() {
  if (!try_run_command({}, {"cc", "-O2", get_private_file("bench/launch_opencl.c"), "-o",
                            get_path() / "opencl", "-lOpenCL"})) {
    fail(ErrorCode::unavailable,
         "cannot compile launch_opencl.c: the PoCL baseline requires pocl-opencl-icd and "
         "ocl-icd-opencl-dev");
  }
}

Libomptarget::Libomptarget() {
  constexpr const char* script = R"sh(
    for clang in clang-22 clang; do
      "$clang" -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu "$1" -o "$2" \
        -Wl,-rpath,"$("$clang" -print-resource-dir)/../.." && exit
    done)sh";
  if (!try_run_command({}, {"sh", "-c", script, "sh", get_private_file("bench/launch_openmp.c"),
                            get_path() / "openmp"})) {
    fail(ErrorCode::unavailable,
         "cannot compile launch_openmp.c: the baseline requires clang with libomptarget "
         "(clang-tools-22, llvm-22, liboffload-22-dev)");
  }
}

ScriptClient Libomptarget::start(Arguments prefix) const {
  // In ms: its threads spin between its own launches, but sleep before Offramp is timed.
  prefix.emplace_back("KMP_BLOCKTIME=10");
  return {std::move(prefix), {get_path() / "openmp"}};
}

void run_launch_empty_row(const Run& run) {
  const std::int64_t count = run.get_size(50'000);
  ScriptClient offramp_client = start_api_client("cpu");
  const auto busy = measure_interleaved_medians(
      run.get_round_count(5), {make_timer(offramp_client, "busy-empty", count / 10),
                               make_timer(offramp_client, "busy-futex", count / 10)});
  run.report(make_result("every core busy", "futex ping-pong", busy[0], busy[1], 1 / 1.5));

  ScriptClient openmp = Libomptarget{}.start();
  const auto times = measure_interleaved_medians(
      run.get_round_count(11),
      {make_timer(offramp_client, "empty", count), make_timer(openmp, "empty", count),
       make_timer(offramp_client, "ping-pong", count)});
  // Either target suffices: between distant cores, one cache line transfer takes as long as a
  // libomptarget launch.
  const Result against_peer = make_result("launch and wait", "libomptarget", times[0], times[1], 2);
  const Result against_lower_bound =
      make_result("launch and wait", "ping-pong", times[0], times[2], 1 / 1.5);
  run.report(against_peer.ratio >= against_peer.target ? against_peer : against_lower_bound);

  ScriptClient pocl = Pocl{}.start({"POCL_DEVICES=pthread"});
  const auto with_pocl = measure_interleaved_medians(
      run.get_round_count(5),
      {make_timer(offramp_client, "empty", count), make_timer(pocl, "empty", count / 10)});
  run.report(make_result("launch and wait", "PoCL", with_pocl[0], with_pocl[1], 20));
}

void run_launch_mapped_row(const Run& run) {
  const std::int64_t count = run.get_size(20'000);
  ScriptClient openmp = Libomptarget{}.start();
  ScriptClient offramp_client = start_api_client("cpu");
  const auto times = measure_interleaved_medians(
      run.get_round_count(11),
      {make_timer(offramp_client, "mapped", count), make_timer(openmp, "mapped", count)});
  run.report(make_result("8 of 10,000 arrays", "libomptarget", times[0], times[1], 4));
}

void run_launch_queued_row(const Run& run) {
  const std::int64_t count = run.get_size(50'000);
  const Libomptarget peer;
  ScriptClient with_helpers = peer.start();
  ScriptClient without_helpers = peer.start({"LIBOMP_USE_HIDDEN_HELPER_TASK=0"});
  ScriptClient offramp_client = start_api_client("cpu");
  const auto times = measure_interleaved_medians(
      run.get_round_count(11),
      {make_timer(offramp_client, "queued", count), make_timer(with_helpers, "queued", count),
       make_timer(without_helpers, "queued", count)});
  run.report(make_result("nowait", "libomptarget", times[0], times[1], 10));
  run.report(make_result("nowait, no helper threads", "libomptarget", times[0], times[2], 10));
}

}  // namespace offramp::bench
