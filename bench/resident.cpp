// Rows for operands that stay on a device, and for a program that has none.
#include "base/text.hpp"
#include "harness.hpp"

namespace offramp::bench {

void run_resident_gemv_row(const Run& run) {
  const std::string gpu = get_gpu_description();
  CallRequest request = make_square_request({Family::gemv, Precision::d}, run.get_size(16384));
  request.repeat_count = run.get_round_count(20);
  request.keeps_inputs = true;
  Client host{{}, get_openblas_library()};
  ForcedClient forced{{"--device", "cuda"}, get_openblas_library()};
  const auto times = measure_interleaved_medians(
      run.get_round_count(5),
      {[&] { return host.measure_call(request); }, [&] { return forced.measure_call(request); }});
  forced.finish_and_verify();
  run.report({format_request(request), "the host's cores", times[0] / times[1], 10,
              fmt::format("{} against {} on {}", format_seconds(times[1]), format_seconds(times[0]),
                          gpu)});
}

void run_resident_rewritten_row(const Run& run) {
  // Transfers dominate the first product, so that it shows any added pass over an operand.
  for (const std::int64_t column_count : {16, 2000}) {
    CallRequest request = make_square_request({Family::gemm, Precision::d}, run.get_size(2000));
    request.blas.n = run.get_size(column_count);
    request.repeat_count = run.get_round_count(column_count == 16 ? 20 : 1);
    ForcedClient uncached{{"--no-residency"}, get_openblas_library()};
    ForcedClient cached{{}, get_openblas_library()};
    const auto times = measure_interleaved_medians(run.get_round_count(21),
                                                   {[&] { return uncached.measure_call(request); },
                                                    [&] { return cached.measure_call(request); }});
    uncached.finish_and_verify();
    cached.finish_and_verify();
    run.report({format_request(request), "--no-residency", times[0] / times[1], 1 / 1.02,
                fmt::format("{} against {}", format_seconds(times[1]), format_seconds(times[0]))});
  }
}

}  // namespace offramp::bench
