// Rows for LAPACK and FFTs on an NVIDIA GPU, from malloc memory.
#include <deque>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/proxy/local_device.hpp"
#include "harness.hpp"
#include "offload/calibration/sample_problem.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/launches.hpp"
#include "offload/plan/relocation.hpp"

namespace offramp::bench {
namespace {

/// Lower bound in seconds: cuSOLVER on resident data, plus transfers from and to pinned memory.
double measure_lower_bound(Context& context, const LapackCall& sizes) {
  std::optional<LapackLaunches> plan;
  for (const Method method : list_methods(sizes)) {
    if (!plan) plan = list_launches(context, sizes, method);
  }
  if (!plan) fail(ErrorCode::unavailable, "cuSOLVER is missing");
  const auto [upload_bytes, download_bytes] = count_transfer_bytes(sizes);
  const auto queue = context.create_queue();
  const auto memory = context.get_device().allocate(plan->bytes, MemorySpace::device);
  const auto pinned = context.get_device().allocate(plan->bytes, MemorySpace::host);
  const auto copy = [&](Direction direction, double bytes) {
    return queue->submit(Copy::make_contiguous(direction, pinned->at(0), memory->at(0),
                                               static_cast<std::uint64_t>(bytes)));
  };
  SampleProblem sample{sizes, nullptr};

  return measure_warm_median(1, [&] {
    const LapackCall& input = sample.reset_inputs();
    for (const Argument array : matrix_arrays) {
      const Matrix& target = array == Argument::a ? plan->input_matrix : plan->device_call[array];
      copy_matrix(context.get_thread_pool(),
                  get_host_matrix(input, array, get_array_access(input, array).read),
                  {Location::from_pointer(pinned->get_host_pointer() + target.start.offset),
                   target.leading_dimension});
    }
    queue->wait(copy(Direction::upload, static_cast<double>(plan->bytes)), infinite_timeout);
    return measure_seconds([&] {
      copy(Direction::upload, upload_bytes);  // as many bytes as the inputs have, which are there
      for (const Command& launch : plan->launches)
        queue->submit(relocate_command(memory->at(0), launch));
      queue->wait(copy(Direction::download, download_bytes), infinite_timeout);
    });
  });
}

std::string format_numpy_time(std::optional<ScriptClient>& numpy, std::int64_t n,
                              const char* expression) {
  if (!numpy) return "numpy is unavailable";
  const std::string request = fmt::format("{0} {0} 1 {1}", n, expression);
  return fmt::format(
      "{} takes {}", expression,
      format_seconds(measure_warm_median(1, [&] { return numpy->measure_call(request); })));
}

}  // namespace

void run_lapack_cuda_row(const Run& run) {
  ProcessResources resources{1};
  DeviceCounters counters;
  Context context{open_local_device(DeviceName::parse("cuda")), {}, resources, counters};
  const std::int64_t n = run.get_size(run.quick ? 1024 : 8192);
  const std::vector<HostBaseline> baselines = list_host_baselines();
  std::deque<Client> hosts;
  for (const HostBaseline& baseline : baselines) hosts.emplace_back(Arguments{}, baseline.library);
  Client offramp_client{make_offramp_prefix({"--device", "cuda", "--no-fallback"}),
                        get_openblas_library()};
  std::optional<ScriptClient> numpy;
  for (const char* python : {"python3", "/usr/bin/python3"}) {
    const Arguments command{python, get_private_file("bench/lapack.py")};
    if (!numpy && try_run_command({}, command))
      numpy.emplace(make_offramp_prefix({"--device", "cuda"}), command);
  }

  struct Case {
    Family family;  // the one that numpy calls
    char jobz;
    const char* expression;
  };
  std::vector<std::vector<double>> speedups(hosts.size());
  for (const auto& [family, jobz, expression] :
       std::to_array<Case>({{Family::gesv, 'N', "la.solve(a, b[:, 0])"},
                            {Family::potrf, 'N', "la.cholesky(s)"},
                            {Family::geqrf, 'N', "la.qr(a)"},
                            {Family::syevd, 'V', "la.eigh(s)"},
                            {Family::gesdd, 'A', "la.svd(a)"}})) {
    const CallRequest request{
        .lapack = make_square_call({.routine = {family, Precision::d}, .jobz = jobz}, n)};
    const double device_seconds = measure_warm_median(
        run.get_round_count(2), [&] { return offramp_client.measure_call(request); });
    const double lower_bound = measure_lower_bound(context, *request.lapack);
    std::string host_times;
    for (std::size_t i = 0; i < hosts.size(); ++i) {
      const double host_seconds = hosts[i].measure_call(request);
      speedups[i].push_back(host_seconds / device_seconds);
      host_times += fmt::format(", {} on {}", format_seconds(host_seconds), baselines[i].name);
    }
    run.report({format_request(request), "link and cuSOLVER", lower_bound / device_seconds, 0.8,
                fmt::format("{} against {}{}; {}", format_seconds(device_seconds),
                            format_seconds(lower_bound), host_times,
                            format_numpy_time(numpy, n, expression))});
  }
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    run.report({"geometric mean", baselines[i].name, compute_geometric_mean(speedups[i]), 5,
                std::string{context.get_info().description.view()}});
  }
}

void run_fft_cuda_row(const Run& run) {
  const std::string gpu = get_gpu_description();
  const std::filesystem::path cufftw = find_toolkit_library("cufftw");
  const CallRequest request{.fft = FftRequest{static_cast<int>(run.get_size(512)), 3, true}};
  Client baseline{make_library_path_prefix(cufftw), cufftw};
  ForcedClient offramp_client{{"--device", "cuda"}, "libfftw3.so.3"};
  const auto times = measure_interleaved_medians(
      run.get_round_count(5), {[&] { return baseline.measure_call(request); },
                               [&] { return offramp_client.measure_call(request); }});
  offramp_client.finish_and_verify();
  run.report({format_request(request), "cufftw", times[0] / times[1], 2,
              fmt::format("{} against {} on {}", format_seconds(times[1]), format_seconds(times[0]),
                          gpu)});
}

}  // namespace offramp::bench
