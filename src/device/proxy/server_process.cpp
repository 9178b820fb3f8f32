#include "device/proxy/server_process.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "base/error.hpp"

namespace offramp {
namespace {

// An allowlist, because every MPI launcher and profiler has its own variable names.
constexpr auto inherited_prefixes = std::to_array<std::string_view>(
    {"PATH=", "HOME=", "TMPDIR=", "LD_LIBRARY_PATH=", "OFFRAMP_CPU_BLAS=", program_prefix_variable,
     default_device_variable, "VIRTUAL_ENV=", "CONDA_PREFIX=", "CUDA_", "OPENBLAS_", "MKL_",
     "BLIS_", "ASAN_OPTIONS=", "TSAN_OPTIONS=", "UBSAN_OPTIONS=",
     // OpenCL's loader, drivers and kernel caches.
     "OCL_", "OPENCL_", "CLBLAST_", "POCL_", "ROCR_", "HSA_", "AMD_", "GPU_", "NEO_", "ZE_",
     "RUSTICL_", "MESA_", "XDG_CACHE_HOME="});

std::vector<std::string> make_server_environment(int thread_count,
                                                 const std::vector<std::string>& overrides) {
  std::vector<std::string> variables = get_tuning_variables(thread_count);  // first entry wins
  variables.append_range(overrides);
  for (std::string& variable : get_current_environment()) {
    const auto matches = [&](std::string_view prefix) { return variable.starts_with(prefix); };
    if (std::ranges::any_of(inherited_prefixes, matches)) variables.push_back(std::move(variable));
  }
  variables.push_back(fmt::format("POCL_MAX_PTHREAD_COUNT={}", thread_count));  // a default only
  return variables;
}

}  // namespace

std::vector<std::string> get_tuning_variables(int thread_count) {
  return {
      fmt::format("OMP_NUM_THREADS={}", thread_count),
      fmt::format("OPENBLAS_NUM_THREADS={}", thread_count),
      fmt::format("MKL_NUM_THREADS={}", thread_count),
      // By default idle OpenBLAS threads spin for 2^26 cycles, on cores that the caller needs.
      "OPENBLAS_THREAD_TIMEOUT=18",
      "NVIDIA_TF32_OVERRIDE=0",
  };
}

ServerProcess::ServerProcess(DeviceName device, const CpuAllocation& cores,
                             const std::vector<std::string>& variables, ProcessIsolation isolation)
    : isolation_{isolation} {
  spawn_server({device, cores, false}, -1, variables);
}

ServerProcess::ServerProcess(DeviceName device, const CpuAllocation& cores,
                             const std::string& shared_name,
                             const std::vector<std::string>& variables)
    : is_detached_{true} {
  // The process that binds the name starts the server. An exiting server does not respond.
  for (const Stopwatch stopwatch; stopwatch.get_seconds() < 5;
       std::this_thread::sleep_for(std::chrono::milliseconds{1})) {
    std::optional<Socket> listener;
    try {
      listener = Socket::listen(shared_name);
    } catch (const Error&) {
      if (try_connect(shared_name)) return;
      continue;
    }
    spawn_server({device, cores, true}, listener->get_fd(), variables);
    return;
  }
  is_detached_ = false;  // an unresponsive process holds the name
  spawn_server({device, cores, false}, -1, variables);
}

bool ServerProcess::try_connect(const std::string& shared_name) try {
  control_ = Socket::connect(shared_name);
  return control_.is_readable(std::chrono::seconds{5}) && control_.receive<char>();
} catch (const Error&) {
  return false;
}

ServerProcess::~ServerProcess() {
  if (process_ && is_detached_) process_->detach();
}

void ServerProcess::spawn_server(const ServerSetup& setup, int listener,
                                 const std::vector<std::string>& variables) {
  auto [local, peer] = Socket::create_pair();
  control_ = std::move(local);
  control_.send(setup);
  // The name is an argument only so that `ps` shows it.
  process_.emplace(
      SpawnOptions{.arguments = {get_private_file("offramp-server"), setup.device.to_string()},
                   .environment = make_server_environment(setup.cores.thread_count, variables),
                   .descriptors = {-1, -1, -1, peer.get_fd(), listener},
                   .isolation = isolation_});
}

bool ServerProcess::has_ended() {
  return (process_ && process_->has_exited()) || control_.is_peer_closed();
}

void ServerProcess::add_client(const Socket& client) const {
  control_.send(char{}, client.get_fd());
}

}  // namespace offramp
