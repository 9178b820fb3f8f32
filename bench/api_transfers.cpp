// Rows for API transfers and file I/O from a kernel.
#include <thread>

#include "api_rows.hpp"
#include "base/text.hpp"
#include "device/proxy/local_device.hpp"
#include "job/settings.hpp"

namespace offramp::bench {
namespace {

constexpr std::int64_t array_bytes = 800'000'000;

std::vector<std::string> list_available_devices() {
  if (find_default_device().get_backend().name == "cuda") return {"cpu", "cuda"};
  return {"cpu"};
}

}  // namespace

std::string format_rates(std::int64_t bytes, double offramp_seconds, double baseline_seconds) {
  const double gigabytes = static_cast<double>(bytes) * 1e-9;
  return fmt::format("{:.1f} against {:.1f} GB/s", gigabytes / offramp_seconds,
                     gigabytes / baseline_seconds);
}

ScriptClient start_api_client(const std::string& device, Arguments prefix) {
  return {std::move(prefix), {get_private_file("offramp-bench-api"), device}};
}

std::function<double()> make_timer(ScriptClient& client, const std::string& name,
                                   std::int64_t size) {
  return [&client, line = fmt::format("{} {}", name, size)] {
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    return client.measure_call(line);
  };
}

void run_submit_row(const Run& run) {
  constexpr double max_seconds = 20e-6;
  for (const std::string& device : list_available_devices()) {
    ScriptClient client = start_api_client(device);
    for (const std::string direction : {"upload", "download"}) {
      const double submit_seconds =
          measure_warm_median(run.get_round_count(9),
                              make_timer(client, "submit-" + direction, run.get_size(array_bytes)));
      run.report({fmt::format("{} on {}", direction, device), "20 us", max_seconds / submit_seconds,
                  1, format_seconds(submit_seconds)});
    }
  }
}

void run_copy_cpu_row(const Run& run) {
  const std::int64_t bytes = run.get_size(array_bytes);
  ScriptClient client = start_api_client("cpu");
  for (const std::string direction : {"upload", "download"}) {
    const auto times = measure_interleaved_medians(
        run.get_round_count(7),
        {make_timer(client, direction, bytes), make_timer(client, "memcpy-" + direction, bytes)});
    run.report({direction, "2-thread memcpy", times[1] / times[0], 0.9,
                format_rates(bytes, times[0], times[1])});
  }
}

void run_copy_cuda_row(const Run& run) {
  const std::string gpu = get_gpu_description();
  const std::int64_t bytes = run.get_size(array_bytes);
  ScriptClient client = start_api_client("cuda");
  for (const std::string direction : {"upload", "download"}) {
    const auto times = measure_interleaved_medians(
        run.get_round_count(5),
        {make_timer(client, direction, bytes), make_timer(client, "pageable-" + direction, bytes),
         make_timer(client, "pinned-" + direction, bytes)});
    run.report(
        {direction, "pageable", times[1] / times[0], 3, format_rates(bytes, times[0], times[1])});
    run.report({direction, "pinned", times[2] / times[0], 0.8,
                format_rates(bytes, times[0], times[2]) + " on " + gpu});
  }
}

void run_overlap_row(const Run& run) {
  const std::int64_t bytes = run.get_size(array_bytes);
  for (const std::string& device : list_available_devices()) {
    ScriptClient client =
        start_api_client(device, Arguments(device == "cpu" ? 1 : 0, "OPENBLAS_NUM_THREADS=1"));
    const auto times =
        measure_interleaved_medians(run.get_round_count(7), {make_timer(client, "upload", bytes),
                                                             make_timer(client, "compute", bytes),
                                                             make_timer(client, "both", bytes)});
    run.report({"upload and dgemm on " + device, "the longer",
                std::max(times[0], times[1]) / times[2], 1 / 1.1,
                fmt::format("{} for {} and {}", format_seconds(times[2]), format_seconds(times[0]),
                            format_seconds(times[1]))});
  }
}

void run_kernel_write_row(const Run& run) {
  const std::int64_t bytes = run.get_size(1'000'000'000);
  const TemporaryDirectory scratch;
  ScriptClient client = start_api_client("cpu", {"-C", scratch.get_path()});
  for (const auto& [name, case_name] :
       {std::pair{"-whole", "in one call"}, {"-pieces", "1000 bytes a call"}}) {
    const auto times = measure_interleaved_medians(
        run.get_round_count(9), {make_timer(client, std::string{"kernel"} + name, bytes),
                                 make_timer(client, std::string{"fwrite"} + name, bytes)});
    run.report(
        {case_name, "fwrite", times[1] / times[0], 0.8, format_rates(bytes, times[0], times[1])});
  }
}

}  // namespace offramp::bench
