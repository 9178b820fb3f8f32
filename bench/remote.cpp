// Rows for another node's device. Two ranks on this machine talk over TCP, as do the peers.
#include <csignal>
#include <thread>

#include "api_rows.hpp"
#include "base/error.hpp"
#include "device/proxy/relay.hpp"

namespace offramp::bench {
namespace {

/// Open MPI and MPICH settings for TCP on loopback, even within one node, and no CPU binding.
Arguments make_tcp_mpirun_command(const Arguments& command) {
  Arguments arguments{"env",
                      "OMPI_MCA_pml=ob1",
                      "OMPI_MCA_btl=self,tcp",
                      "OMPI_MCA_btl_tcp_if_include=lo",
                      "OMPI_MCA_hwloc_base_binding_policy=none",
                      "OMPI_ALLOW_RUN_AS_ROOT=1",
                      "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                      "MPIR_CVAR_NOLOCAL=1",
                      "UCX_TLS=self,tcp",
                      "UCX_NET_DEVICES=lo",
                      "mpirun",
                      "-H",
                      "localhost:2",
                      "-np",
                      "2"};
  arguments.append_range(command);
  return arguments;
}

/// A background process. It is stopped with SIGTERM so that it can terminate its children.
class Service {
 public:
  explicit Service(const Arguments& command)
      : process_{{.arguments = command, .descriptors = {-1, -1, -1}}} {}
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service() {
    if (!process_.has_exited()) ::kill(process_.get_pid(), SIGTERM);
    process_.wait();
  }

  /// Retries `connect` until it succeeds. Throws `error_message` on timeout or process exit.
  template <class Connect>
  auto retry_until_ready(const Connect& connect, std::string_view error_message) {
    for (const Stopwatch stopwatch; stopwatch.get_seconds() < 20 && !process_.has_exited();) {
      try {
        return connect();
      } catch (const Error&) {
        std::this_thread::sleep_for(std::chrono::milliseconds{50});
      }
    }
    fail(ErrorCode::unavailable, "{}", error_message);
  }

 private:
  Process process_;
};

class ServingJob : Service {
 public:
  ServingJob() : Service{make_command()} {
    retry_until_ready(list_remote_devices, "'mpirun offramp serve' failed");
  }

 private:
  static Arguments make_command() {
    try {
      list_remote_devices();
    } catch (const Error&) {
      return make_tcp_mpirun_command(
          {get_private_file("../../bin/offramp"), "serve", "--device", "cpu"});
    }
    fail(ErrorCode::unavailable,
         "'offramp serve' is already running for this user on this node; stop it first");
  }
};

ScriptClient start_mpi_baseline(const TemporaryDirectory& scratch) {
  const std::string program = scratch.get_path() / "mpi";
  if (!try_run_command(
          {}, {"mpicc", "-O2", get_private_file("bench/mpi_round_trip.c"), "-o", program})) {
    fail(ErrorCode::unavailable,
         "cannot compile mpi_round_trip.c: the baseline requires mpicc (libopenmpi-dev)");
  }
  return {{}, make_tcp_mpirun_command({program})};
}

}  // namespace

void run_remote_latency_row(const Run& run) {
  const std::int64_t count = run.get_size(5000);
  const TemporaryDirectory scratch;
  ScriptClient mpi = start_mpi_baseline(scratch);
  const ServingJob job;
  ScriptClient offramp_client = start_api_client("remote");
  const auto times = measure_interleaved_medians(
      run.get_round_count(9),
      {make_timer(offramp_client, "tiny-product", count), make_timer(mpi, "round-trip", count)});
  Result result = make_result("dgemm n=1 and wait", "MPI round trip", times[0], times[1], 1 / 1.5);
  result.figures += fmt::format("; 4 processes on {} cores", std::thread::hardware_concurrency());
  run.report(result);

  Service pocld{{"env", "POCL_DEVICES=cpu", "pocld", "--address=127.0.0.1", "--port=10998"}};
  const Pocl peer;
  ScriptClient pocl = pocld.retry_until_ready(
      [&] {
        return peer.start({"POCL_DEVICES=remote", "POCL_REMOTE0_PARAMETERS=127.0.0.1:10998/0"});
      },
      "the PoCL-Remote baseline requires pocld in PATH and its driver in OCL_ICD_VENDORS");
  const auto with_pocl = measure_interleaved_medians(
      run.get_round_count(9),
      {make_timer(offramp_client, "tiny-product", count), make_timer(pocl, "empty", count)});
  run.report(make_result("dgemm n=1 and wait", "PoCL-Remote", with_pocl[0], with_pocl[1], 4));
}

void run_remote_copy_row(const Run& run) {
  const std::int64_t bytes = run.get_size(800'000'000);
  const TemporaryDirectory scratch;
  ScriptClient mpi = start_mpi_baseline(scratch);
  const ServingJob job;
  ScriptClient offramp_client = start_api_client("remote");
  for (const std::string direction : {"upload", "download"}) {
    const auto send = make_timer(mpi, direction, bytes);  // returns seconds per byte
    const auto times = measure_interleaved_medians(
        run.get_round_count(7), {[&] { return send() * static_cast<double>(bytes); },
                                 make_timer(offramp_client, direction, bytes)});
    run.report({direction, "MPI_Send", times[0] / times[1], 0.85,
                format_rates(bytes, times[1], times[0])});
  }
}

}  // namespace offramp::bench
