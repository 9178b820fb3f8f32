// The row for a ScaLAPACK call that the ranks of one node offload to an NVIDIA GPU.
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "harness.hpp"

namespace offramp::bench {

void run_scalapack_cuda_row(const Run& run) {
  const std::string gpu = get_gpu_description();
  const TemporaryDirectory scratch;
  const std::string rank_count = run.quick ? "2" : "16";
  const std::string n = std::to_string(run.get_size(8192));
  const auto time_file = scratch.get_path() / "seconds";
  const auto report_file = scratch.get_path() / "report.json";
  const auto measure_first_call = [&](const Arguments& prefix, ErrorCode failure_code) {
    // mpirun listens on every interface, so it runs in its own network namespace.
    Arguments launch{"unshare", "-rn", "sh", "-c", R"(ip link set lo up && exec "$@")", "sh"};
    launch.append_range(Arguments{"env", "OPENBLAS_NUM_THREADS=1", "mpirun", "--allow-run-as-root",
                                  "--oversubscribe", "-np", rank_count});
    launch.append_range(prefix);
    double seconds = 0;
    if (!try_run_command(launch,
                         {get_private_file("offramp-bench-scalapack"), time_file, "pdsyevd", n}) ||
        !(std::ifstream{time_file} >> seconds)) {
      fail(failure_code, "cannot run pdsyevd on {} ranks{}: it requires Open MPI and ScaLAPACK",
           rank_count, prefix.empty() ? "" : " under Offramp");
    }
    return seconds;
  };
  const double plain_seconds = measure_first_call({}, ErrorCode::unavailable);
  const double offramp_seconds = measure_first_call(
      make_offramp_prefix({"--device", "cuda", "--offload", run.quick ? "always" : "auto",
                           "--report", report_file}),
      ErrorCode::device_lost);
  const Json routine = Json::parse(std::ifstream{report_file}).at("routines").at(0);
  if (routine.at("name") != "pdsyevd" || routine.at("offloaded") != 1)
    fail(ErrorCode::device_lost, "pdsyevd was not offloaded: {}", routine.dump());
  run.report({fmt::format("pdsyevd n={}, {} ranks", n, rank_count), "ScaLAPACK",
              plain_seconds / offramp_seconds, 10,
              fmt::format("{} against {} on {}", format_seconds(offramp_seconds),
                          format_seconds(plain_seconds), gpu)});
}

}  // namespace offramp::bench
