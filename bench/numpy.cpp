// Rows for unmodified numpy and scipy programs, against plain numpy and CuPy.
#include <fstream>

#include "api_rows.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp::bench {
namespace {

Arguments make_numpy_command(const char* library) {
  return {find_python(), get_private_file("bench/numpy_calls.py"), library};
}

struct NumpyCase {
  const char* function;
  std::int64_t size;
  double numpy_target;  ///< 0 if numpy is not timed
  double cupy_target;
};

void require_offloaded_calls(const std::filesystem::path& report_file, const char* function) {
  const Json report = Json::parse(std::ifstream{report_file});
  if (std::ranges::none_of(report.at("routines"),
                           [](const Json& row) { return row.at("offloaded") > 0; }))
    fail(ErrorCode::device_lost, "no call of numpy.{} was offloaded", function);
}

}  // namespace

void run_numpy_passthrough_row(const Run& run) {
  constexpr double max_overhead = 1e-6;
  ScriptClient offramp_client{make_offramp_prefix(), make_numpy_command("numpy")};
  ScriptClient plain{{}, make_numpy_command("numpy")};
  for (const char* function : {"fft.fft", "scipy.fft.fft"}) {
    const std::string line = fmt::format("16 {} {}", run.get_size(10'000), function);
    const auto times = measure_interleaved_medians(
        run.get_round_count(21), {[&] { return offramp_client.measure_call(line); },
                                  [&] { return plain.measure_call(line); }});
    run.report({fmt::format("{}, 16 points", function), "plain plus 1 us",
                (times[1] + max_overhead) / times[0], 1,
                fmt::format("{} against {}", format_seconds(times[0]), format_seconds(times[1]))});
  }
}

void run_numpy_cuda_row(const Run& run) {
  get_gpu_description();
  const bool has_cupy = try_run_command({}, {find_python(), "-c", "import cupy"});
  const TemporaryDirectory scratch;
  const auto report_file = scratch.get_path() / "report.json";
  for (const auto& [function, size, numpy_target, cupy_target] : {NumpyCase{"fft.fftn", 256, 8, 2},
                                                                  {"matmul", 4096, 0, 2},
                                                                  {"linalg.solve", 4096, 0, 1},
                                                                  {"linalg.eigh", 4096, 0, 1}}) {
    if (numpy_target == 0 && !has_cupy) continue;
    const auto measure = [&](const Arguments& prefix, const char* library, int warm_up_count = 1) {
      ScriptClient client{prefix, make_numpy_command(library)};
      const auto measure_calls = [&](int count) {
        return client.measure_call(fmt::format("{} {} {}", run.get_size(size), count, function));
      };
      measure_calls(warm_up_count);
      const double median =
          measure_warm_median(run.get_round_count(9), [&] { return measure_calls(1); });
      client.finish();
      return median;
    };
    constexpr int calls_to_amortize_start = 20;
    const double seconds =
        measure(make_offramp_prefix({"--device", "cuda", "--offload", run.quick ? "always" : "auto",
                                     "--report", report_file}),
                "numpy", calls_to_amortize_start);
    require_offloaded_calls(report_file, function);
    const std::string name = fmt::format("{}, n={}", function, run.get_size(size));
    if (numpy_target > 0)
      run.report(make_result(name, has_cupy ? "numpy" : "numpy (no CuPy)", seconds,
                             measure({}, "numpy"), numpy_target));
    if (has_cupy) run.report(make_result(name, "CuPy", seconds, measure({}, "cupy"), cupy_target));
  }
}

}  // namespace offramp::bench
