// The cost model row: how often the default mode picks the faster of host and device.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <thread>

#include "base/text.hpp"
#include "harness.hpp"
#include "job/member.hpp"
#include "job/state.hpp"

namespace offramp::bench {
namespace {

/// Generates random calls with log-uniform sizes.
class RandomCalls {
 public:
  CallRequest draw_level3() {
    const Routine routine = pick_one(level3_routines);
    const Transpose transposed =
        routine.get_blas_row().is_hermitian ? Transpose::conjugate : Transpose::transpose;
    return {{.routine = routine,
             .side = pick_either(Side::left, Side::right),
             .uplo = pick_either(Part::upper, Part::lower),
             .trans_a = pick_either(Transpose::none, transposed),
             .trans_b = pick_either(Transpose::none, transposed),
             .diag = Diagonal::unit,
             .m = draw_size(8, 4096),
             .n = draw_size(8, 4096),
             .k = draw_size(8, 4096)},
            pick_either(Convention::fortran, Convention::cblas)};
  }

  CallRequest draw_lapack() {
    LapackCall call{.routine = pick_one(lapack_routines), .uplo = pick_either('U', 'L')};
    const bool has_vectors = pick_either(false, true) && call.get_kind() >= ProblemKind::eigen;
    call.jobz = !has_vectors ? 'N' : call.get_kind() == ProblemKind::svd ? 'S' : 'V';
    call.jobu = call.jobvt = has_vectors && call.has(Argument::jobu) ? 'S' : 'N';
    call.n = call.k = draw_size(32, 2048);
    call.m = call.n * pick_either(std::int64_t{1}, draw_size(1, 16));
    if (call.has(Argument::nrhs)) call.nrhs = draw_size(1, 2048);
    call.rcond = -1;
    return {.lapack = call};
  }

  CallRequest draw_fft() {
    const int rank = pick_one(std::array{1, 2, 3});
    const auto n = static_cast<int>(std::lround(std::pow(draw_size(1 << 12, 1 << 22), 1.0 / rank)));
    return {.fft = FftRequest{n, rank, pick_either(false, true)}};
  }

 private:
  std::int64_t draw_size(double min_size, double max_size) {
    return std::llround(std::exp2(
        std::uniform_real_distribution{std::log2(min_size), std::log2(max_size)}(random_)));
  }
  template <class Value>
  Value pick_either(Value first, Value second) {
    return random_() % 2 == 0 ? first : second;
  }
  template <class Value, std::size_t Count>
  Value pick_one(const std::array<Value, Count>& values) {
    return values[random_() % Count];
  }

  std::mt19937 random_{0};
};

double count_request_flops(const CallRequest& request) {
  if (!request.fft)
    return request.lapack ? count_flops(*request.lapack) : count_flops(request.blas);
  const double points = std::pow(request.fft->n, request.fft->rank);
  return 5 * points * std::log2(points);
}

struct Group {
  std::string name;
  std::string library;
  CallRequest (RandomCalls::*draw)();
  std::int64_t count;
  double max_flops;
};

std::vector<CallRequest> generate_requests(const Run& run, const Group& group) {
  RandomCalls calls;
  std::vector<CallRequest> requests;
  while (std::ssize(requests) < (run.quick ? 3 : group.count)) {
    CallRequest request = (calls.*group.draw)();
    request.repeat_count = std::llround(std::clamp(1e7 / count_request_flops(request), 1.0, 200.0));
    if (count_request_flops(request) <= (run.quick ? 1e6 : group.max_flops))
      requests.push_back(request);
  }
  return requests;
}

// One client at a time, because a library's threads spin for a while after its last call.
std::vector<std::vector<double>> measure_min_times(const std::vector<Client*>& clients,
                                                   const std::vector<CallRequest>& requests,
                                                   int round_count) {
  std::vector times(clients.size(), std::vector<double>(requests.size(), INFINITY));
  for (int round = 0; round < round_count; ++round) {
    for (std::size_t client_index = 0; client_index < clients.size(); ++client_index) {
      std::this_thread::sleep_for(std::chrono::milliseconds{round_count > 1 ? 200 : 0});
      for (std::size_t i = 0; i < 2 * requests.size(); ++i) {
        times[client_index][i / 2] = std::min(times[client_index][i / 2],
                                              clients[client_index]->measure_call(requests[i / 2]));
      }
    }
  }
  return times;
}

/// Runs each request once more, and reads from the job's counters whether it was offloaded.
std::vector<bool> find_offloaded_requests(Client& client,
                                          const std::vector<CallRequest>& requests) {
  pid_t program = 0;
  std::ifstream{fmt::format("/proc/{0}/task/{0}/children", client.get_pid())} >> program;
  const auto memory =
      map_job_memory(read_initial_variables(program)(job_variable), JobRequest::Kind::state);
  const auto count_offloaded = [&] {
    std::uint64_t count = 0;
    for (const RoutineCounters& counters : memory->as<JobState>().routines)
      count += counters.offloaded;
    return count;
  };
  std::vector<bool> is_offloaded;
  for (const CallRequest& request : requests) {
    const std::uint64_t count_before = count_offloaded();
    client.measure_call(request);
    is_offloaded.push_back(count_offloaded() > count_before);
  }
  return is_offloaded;
}

void compare_placements(const Run& run, const Group& group) {
  const std::vector<CallRequest> requests = generate_requests(run, group);
  Client host{{}, group.library};
  ForcedClient device{{}, group.library};
  Client automatic{make_offramp_prefix(), group.library};
  const auto times =
      measure_min_times({&host, &device, &automatic}, requests, run.get_round_count(3));
  device.finish_and_verify();
  const std::vector<bool> is_offloaded = find_offloaded_requests(automatic, requests);

  double max_slowdown = 1;
  std::string worst_case = "none";
  double automatic_total = 0;
  double best_total = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const auto [faster, slower] = std::minmax(times[0][i], times[1][i]);
    automatic_total += times[2][i];
    best_total += faster;
    const double slowdown = times[is_offloaded[i] ? 1 : 0][i] / faster;
    if (slower > 1e-3 && slowdown > max_slowdown) {
      max_slowdown = slowdown;
      worst_case = fmt::format("{}: host {}, device {}, default mode {}",
                               format_request(requests[i]), format_seconds(times[0][i]),
                               format_seconds(times[1][i]), format_seconds(times[2][i]));
    }
  }
  const std::string name = fmt::format("{} {}", requests.size(), group.name);
  run.report(
      {name + ", total", "the faster side", best_total / automatic_total, 1 / 1.03,
       fmt::format("{} against {}", format_seconds(automatic_total), format_seconds(best_total))});
  run.report(
      {name + ", worst over 1 ms", "the faster side", 1 / max_slowdown, 1 / 1.1, worst_case});
}

}  // namespace

void run_placement_row(const Run& run) {
  const std::filesystem::path blas = get_reference_library();
  const std::filesystem::path lapack = blas.parent_path() / "../lapack/liblapack.so.3";
  const std::string blas_and_lapack = fmt::format("{}:{}", blas.string(), lapack.string());
  for (const auto& [name, library] : list_host_baselines()) {
    compare_placements(run, {"level 3, " + name, library, &RandomCalls::draw_level3, 200, 2e10});
    compare_placements(run, {"LAPACK, " + name, library, &RandomCalls::draw_lapack, 100, 2e9});
  }
  for (const Group& group :
       {Group{"level 3, reference", blas, &RandomCalls::draw_level3, 200, 1e9},
        {"LAPACK, reference", blas_and_lapack, &RandomCalls::draw_lapack, 100, 5e8},
        {"FFTs, FFTW", "libfftw3.so.3", &RandomCalls::draw_fft, 60, 1e9}}) {
    compare_placements(run, group);
  }
}

}  // namespace offramp::bench
