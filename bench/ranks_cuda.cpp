// Rows for several ranks that share one NVIDIA GPU.
#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <set>

#include "base/cpu_allocation.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "device/proxy/local_device.hpp"
#include "harness.hpp"

namespace offramp::bench {
namespace {

Arguments concatenate(Arguments first, const Arguments& second) {
  first.append_range(second);
  return first;
}

/// At most one rank for each core, but at least two.
int limit_rank_count(const Run& run, int rank_count) {
  const int core_count = run.quick ? 2 : CpuAllocation::get_for_this_process().thread_count;
  return std::clamp(core_count, 2, rank_count);
}

/// Returns what MPICH's launcher sets for a rank of a one-node job.
Arguments make_rank_variables(int rank, int rank_count) {
  return {fmt::format("PMI_RANK={}", rank), fmt::format("PMI_SIZE={}", rank_count),
          fmt::format("MPI_LOCALRANKID={}", rank), fmt::format("MPI_LOCALNRANKS={}", rank_count)};
}

struct RankTimes {
  double wall_seconds;      ///< until all ranks have replied
  double max_call_seconds;  ///< without the time in which a rank writes its inputs
};

RankTimes run_on_all_ranks(auto& clients, const CallRequest& request) {
  const Stopwatch stopwatch;
  std::vector<std::future<double>> running;
  running.reserve(clients.size());
  for (Client& client : clients)
    running.push_back(std::async(std::launch::async, &Client::measure_call, &client, request));
  double max_call_seconds = 0;
  for (auto& rank : running) max_call_seconds = std::max(max_call_seconds, rank.get());
  return {stopwatch.get_seconds(), max_call_seconds};
}

/// Returns the median of `figure`. Throws unless every call of every rank ran on the GPU.
double measure_offramp_ranks(const Run& run, int rank_count, const char* offload_mode,
                             const CallRequest& request, double RankTimes::* figure) {
  std::deque<ForcedClient> clients;
  for (int rank = 0; rank < rank_count; ++rank) {
    clients.emplace_back(Arguments{"--device", "cuda:0", "--offload", offload_mode},
                         get_openblas_library(), make_rank_variables(rank, rank_count));
  }
  const double seconds = measure_warm_median(
      run.get_round_count(3), [&] { return run_on_all_ranks(clients, request).*figure; });
  // The rank that started the server exits only after the others have finished with it.
  std::vector<std::future<void>> finishing;
  finishing.reserve(clients.size());
  for (ForcedClient& client : clients)
    finishing.push_back(std::async(std::launch::async, &ForcedClient::finish_and_verify, &client));
  for (auto& rank : finishing) rank.get();
  return seconds;
}

double measure_tuned_nvblas_ranks(int rank_count, const CallRequest& request) {
  double min_seconds = HUGE_VAL;
  for_each_nvblas_setting([&](const Arguments& prefix) {
    std::deque<Client> clients;
    for (int rank = 0; rank < rank_count; ++rank)
      clients.emplace_back(prefix, get_openblas_library());
    min_seconds = std::min(min_seconds, measure_warm_median(1, [&] {
                             return run_on_all_ranks(clients, request).wall_seconds;
                           }));
  });
  return min_seconds;
}

}  // namespace

void run_ranks_cuda_row(const Run& run) {
  const std::string gpu = get_gpu_description();
  CallRequest request = make_square_request({Family::gemm, Precision::z}, run.get_size(2048));
  request.repeat_count = run.get_round_count(10);
  for (const int rank_count : std::set{limit_rank_count(run, 8), limit_rank_count(run, 16)}) {
    const double offramp_seconds =
        measure_offramp_ranks(run, rank_count, "always", request, &RankTimes::wall_seconds);
    const double baseline_seconds = measure_tuned_nvblas_ranks(rank_count, request);
    const double teraflop =
        count_flops(request.blas) * static_cast<double>(request.repeat_count * rank_count) * 1e-12;
    run.report({fmt::format("{} ranks of {}", rank_count, format_request(request)), "tuned NVBLAS",
                baseline_seconds / offramp_seconds, 2,
                fmt::format("{:.1f} against {:.1f} TFLOP/s on {}", teraflop / offramp_seconds,
                            teraflop / baseline_seconds, gpu)});
  }
}

void run_ranks_shared_input_row(const Run& run) {
  const std::string gpu = get_gpu_description();
  // The Davidson subspace of pw.x on AUSURF112. Clients generate equal inputs for equal requests.
  const std::int64_t n = run.get_size(1600);
  const CallRequest request{.lapack = LapackCall{.routine = {Family::sygvx, Precision::z},
                                                 .jobz = 'V',
                                                 .range = 'I',
                                                 .n = n,
                                                 .il = 1,
                                                 .iu = n / 2}};
  const auto measure_ranks = [&](int rank_count) {
    return measure_offramp_ranks(run, rank_count, run.quick ? "always" : "auto", request,
                                 &RankTimes::max_call_seconds);
  };
  const int rank_count = limit_rank_count(run, 16);
  const double single_seconds = measure_ranks(1);
  const double shared_seconds = measure_ranks(rank_count);
  run.report({fmt::format("{} ranks of {}", rank_count, format_request(request)), "one rank",
              single_seconds / shared_seconds, 1 / 1.5,
              fmt::format("{} against {} on {}", format_seconds(shared_seconds),
                          format_seconds(single_seconds), gpu)});
}

void run_quantum_espresso_row(const Run& run) {
  open_local_device(DeviceName::parse("cuda"));
  const TemporaryDirectory scratch;
  const std::string input = run.quick ? "si8.in" : "cu31.in";
  const Arguments single_rank_prefix{"env", "-C", scratch.get_path(),
                                     "OMPI_MCA_ess_singleton_isolated=1",
                                     "OMPI_MCA_btl=self,vader"};
  if (!try_run_command(single_rank_prefix, {"pw.x", "-i", get_private_file("bench/si8.in")}))
    fail(ErrorCode::unavailable, "cannot run pw.x on si8.in");

  for (int rank_count = 1; rank_count <= (run.quick ? 1 : 2); ++rank_count) {
    // mpirun listens on every interface, so it runs in its own network namespace.
    const Arguments launch =
        rank_count == 1
            ? single_rank_prefix
            : concatenate(single_rank_prefix,
                          {"unshare", "-rn", "sh", "-c", R"(ip link set lo up && exec "$@")", "sh",
                           "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2"});
    const auto measure_run = [&](const Arguments& prefix) {
      const Stopwatch stopwatch;
      const bool succeeded = try_run_command(concatenate(launch, prefix),
                                             {"pw.x", "-i", get_private_file("bench/" + input)});
      return succeeded ? stopwatch.get_seconds() : HUGE_VAL;
    };
    const double plain = measure_run({});
    if (std::isinf(plain))
      fail(ErrorCode::unavailable, "cannot run pw.x on {} with {} ranks", input, rank_count);
    const double offramp_seconds = measure_warm_median(
        1, [&] { return measure_run(make_offramp_prefix({"--device", "cuda"})); });
    if (std::isinf(offramp_seconds))
      fail(ErrorCode::device_lost, "pw.x failed on {} under Offramp", input);
    const std::string case_name =
        fmt::format("{}, {} rank{}", input, rank_count, rank_count == 1 ? "" : "s");
    const auto report = [&](const char* peer, double baseline_seconds, double target) {
      run.report({case_name, peer, baseline_seconds / offramp_seconds, target,
                  fmt::format("{} against {}", format_seconds(offramp_seconds),
                              format_seconds(baseline_seconds))});
    };
    report("plain run", plain, 1.6);
    double nvblas = HUGE_VAL;
    for_each_nvblas_setting([&](const Arguments& prefix) {
      if (!run.quick || std::isinf(nvblas)) nvblas = std::min(nvblas, measure_run(prefix));
    });
    if (std::isinf(nvblas))
      fail(ErrorCode::unavailable, "cannot run pw.x on {} under NVBLAS", input);
    report("tuned NVBLAS", nvblas, 1);
  }
}

}  // namespace offramp::bench
