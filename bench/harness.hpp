// Result types, client processes and timing functions shared by the benchmark rows.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "base/socket.hpp"
#include "client/call_request.hpp"
#include "job/report.hpp"

namespace offramp::bench {

struct Result {
  std::string case_name;  ///< the case within the row
  std::string peer;
  double ratio;  ///< above 1 is better than the peer
  double target;
  std::string figures;
};

struct Run {
  bool quick;  ///< small sizes for a smoke test; the timings are not meaningful
  std::function<void(const Result&)> report;

  std::int64_t get_size(std::int64_t full) const { return quick ? (full / 16) + 1 : full; }
  int get_round_count(int full) const { return quick ? 1 : full; }
};

// The rows. One that cannot run here throws `unavailable` with the reason.
void run_passthrough_row(const Run& run);
void run_auto_row(const Run& run);
void run_first_run_row(const Run& run);
void run_placement_row(const Run& run);
void run_blas_cpu_row(const Run& run);
void run_blas_reference_row(const Run& run);
void run_blas_cuda_row(const Run& run);
void run_blas_opencl_row(const Run& run);
void run_staging_row(const Run& run);
void run_lapack_octave_row(const Run& run);
void run_lapack_auto_row(const Run& run);
void run_lapack_cuda_row(const Run& run);
void run_fft_passthrough_row(const Run& run);
void run_fft_cuda_row(const Run& run);
void run_budget_streamed_row(const Run& run);
void run_resident_gemv_row(const Run& run);
void run_resident_rewritten_row(const Run& run);
void run_ranks_cuda_row(const Run& run);
void run_ranks_shared_input_row(const Run& run);
void run_quantum_espresso_row(const Run& run);
void run_scalapack_cuda_row(const Run& run);
void run_submit_row(const Run& run);
void run_copy_cpu_row(const Run& run);
void run_copy_cuda_row(const Run& run);
void run_overlap_row(const Run& run);
void run_launch_empty_row(const Run& run);
void run_launch_mapped_row(const Run& run);
void run_launch_queued_row(const Run& run);
void run_kernel_write_row(const Run& run);
void run_numpy_passthrough_row(const Run& run);
void run_numpy_cuda_row(const Run& run);
void run_python_call_row(const Run& run);
void run_omp_region_row(const Run& run);
void run_omp_stream_row(const Run& run);
void run_pragma_empty_row(const Run& run);
void run_remote_latency_row(const Run& run);
void run_remote_copy_row(const Run& run);

class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& get_path() const { return path_; }

 private:
  std::filesystem::path path_;
};

using Arguments = std::vector<std::string>;

/// Returns the command prefix for `offramp run -q` with `options`.
Arguments make_offramp_prefix(const Arguments& options = {});

/// An offramp-bench-client process on `library`, started with the command prefix `prefix`.
class Client {
 public:
  Client(Arguments prefix, const std::string& library);

  /// Returns seconds per call.
  double measure_call(const CallRequest& request);

  /// Closes the socket and waits for the client to exit.
  void finish();

  pid_t get_pid() const { return process_->get_pid(); }

 private:
  Socket socket_;
  std::optional<Process> process_;
};

/// A process that evaluates each input line and replies with the elapsed seconds.
class ScriptClient {
 public:
  /// Throws `unavailable` if the script cannot run.
  ScriptClient(Arguments prefix, const Arguments& command);

  double measure_call(const std::string& line);

  /// Closes the script's input and waits for it to exit.
  void finish() {
    requests_ = {};
    process_->wait();
  }

 private:
  std::string read_line();

  FileDescriptor requests_;
  FileDescriptor replies_;
  std::optional<Process> process_;
};

/// A client whose every call must run on a device.
class ForcedClient : private TemporaryDirectory, public Client {
 public:
  /// `variables` are NAME=VALUE entries for the environment of `offramp run`. `options` may have
  /// `--offload auto`, which leaves the choice of plan to the cost model.
  ForcedClient(Arguments options, const std::string& library, const Arguments& variables = {});

  /// Waits for the client to exit. Throws unless all of its calls were offloaded.
  void finish_and_verify();
};

CallRequest make_square_request(Routine routine, std::int64_t n);
std::string format_request(const CallRequest& request);

std::string get_openblas_library();
std::string get_reference_library();

struct HostBaseline {
  std::string name;
  std::string library;
};

/// Returns OpenBLAS, and also MKL if MKLROOT is set.
std::vector<HostBaseline> list_host_baselines();

/// Opens the cuda device and returns its description. Throws `unavailable` if there is none.
std::string get_gpu_description();

/// Returns the path of a CUDA toolkit library, such as "nvblas".
std::filesystem::path find_toolkit_library(const std::string& name);

/// Returns a command prefix that adds the directory of `library` to LD_LIBRARY_PATH.
Arguments make_library_path_prefix(const std::filesystem::path& library);

/// Calls `run` with a command prefix that preloads NVBLAS, once for each candidate setting.
void for_each_nvblas_setting(const std::function<void(const Arguments&)>& run);

/// Returns the interpreter of the environment that Offramp is installed in, or else "python3".
std::string find_python();

/// Returns whether `command` starts and exits with status 0.
bool try_run_command(Arguments prefix, const Arguments& command);

double measure_warm_median(int round_count, const std::function<double()>& timer);
double compute_geometric_mean(const std::vector<double>& values);
double compute_median(std::vector<double> values);

/// Runs each timer once as a warm-up, then `round_count` times in rotating order, so that a
/// transient slowdown affects all equally. Returns the median of each.
std::vector<double> measure_interleaved_medians(int round_count,
                                                const std::vector<std::function<double()>>& timers);

}  // namespace offramp::bench
