// Rows for level-3 BLAS without a GPU.
#include <thread>

#include "base/text.hpp"
#include "harness.hpp"

namespace offramp::bench {
namespace {

std::string format_rates(const CallRequest& request, double offramp_seconds,
                         double baseline_seconds) {
  const double gigaflop = count_flops(request.blas) * 1e-9;
  return fmt::format("{:.1f} against {:.1f} GFLOP/s", gigaflop / offramp_seconds,
                     gigaflop / baseline_seconds);
}

// After a call, the other client's threads spin on the same cores: 0.1 s in OpenBLAS, 0.2 s in MKL.
std::function<double()> make_delayed_timer(Client& client, const CallRequest& request) {
  return [&client, request] {
    if (count_flops(request.blas) > 1e9)
      std::this_thread::sleep_for(std::chrono::milliseconds{250});
    return client.measure_call(request);
  };
}

// The worker uses the same library, so that the ratio is the cost of offloading.
void compare_worker_with_host(const Run& run, const HostBaseline& host) {
  Client direct{{}, host.library};
  ForcedClient forced{{"--device", "cpu"}, host.library, {"OFFRAMP_CPU_BLAS=" + host.library}};
  for (const Routine routine : level3_routines) {
    const bool is_gemm = routine.family == Family::gemm;
    const Precision default_precision =
        routine.get_blas_row().is_hermitian ? Precision::z : Precision::d;
    if (routine.precision != default_precision && routine != Routine{Family::gemm, Precision::z})
      continue;
    const CallRequest request = make_square_request(routine, run.get_size(4096));
    const auto times = measure_interleaved_medians(
        run.get_round_count(7),
        {make_delayed_timer(direct, request), make_delayed_timer(forced, request)});
    run.report({format_request(request), host.name, times[0] / times[1], is_gemm ? 0.95 : 0.90,
                format_rates(request, times[1], times[0])});
  }
  forced.finish_and_verify();
}

}  // namespace

void run_blas_cpu_row(const Run& run) {
  for (const HostBaseline& host : list_host_baselines()) compare_worker_with_host(run, host);
}

void run_budget_streamed_row(const Run& run) {
  const CallRequest request = make_square_request({Family::gemm, Precision::d}, run.get_size(4096));
  const std::uint64_t memory_limit = 3 * request.blas.n * request.blas.n * sizeof(double) / 10;
  ForcedClient unlimited{{}, get_openblas_library()};
  ForcedClient limited{{"--memory", std::to_string(memory_limit)}, get_openblas_library()};
  const auto times = measure_interleaved_medians(run.get_round_count(9),
                                                 {[&] { return unlimited.measure_call(request); },
                                                  [&] { return limited.measure_call(request); }});
  unlimited.finish_and_verify();
  limited.finish_and_verify();
  run.report({fmt::format("{} in {}", format_request(request), format_bytes(memory_limit)),
              "no memory limit", times[0] / times[1], 0.85,
              format_rates(request, times[1], times[0])});
}

void run_blas_reference_row(const Run& run) {
  const CallRequest request = make_square_request({Family::gemm, Precision::d}, run.get_size(2000));
  // A new process for each sample, to include device startup.
  const auto make_first_call_timer = [&](const Arguments& prefix) {
    return [=] { return Client{prefix, get_reference_library()}.measure_call(request); };
  };
  const auto times = measure_interleaved_medians(
      run.get_round_count(5),
      {make_first_call_timer({}), make_first_call_timer(make_offramp_prefix())});
  run.report({format_request(request) + ", first call", "reference BLAS", times[0] / times[1], 15,
              format_rates(request, times[1], times[0])});
}

}  // namespace offramp::bench
