#include "harness.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/proxy/local_device.hpp"

namespace offramp::bench {
namespace {

namespace fs = std::filesystem;

Arguments make_forced_prefix(Arguments options, const fs::path& report,
                             const Arguments& variables) {
  if (!std::ranges::contains(options, "--offload"))
    options.insert(options.end(), {"--offload", "always"});
  options.insert(options.end(), {"--no-fallback", "--report", report});
  Arguments prefix{"env"};
  prefix.append_range(variables);
  prefix.append_range(make_offramp_prefix(options));
  return prefix;
}

}  // namespace

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = fs::temp_directory_path() / "offramp-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) fail_errno("create " + pattern);
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Arguments make_offramp_prefix(const Arguments& options) {
  Arguments arguments{get_private_file("../../bin/offramp"), "run", "-q"};
  arguments.append_range(options);
  arguments.emplace_back("--");
  return arguments;
}

Client::Client(Arguments prefix, const std::string& library) {
  auto [local, peer] = Socket::create_pair();
  socket_ = std::move(local);
  prefix.insert(prefix.end(), {get_private_file("offramp-bench-client"), library});
  process_.emplace(
      SpawnOptions{.arguments = prefix, .descriptors = {peer.get_fd(), -1, STDERR_FILENO}});
}

double Client::measure_call(const CallRequest& request) {
  socket_.send(request);
  const auto reply = socket_.receive<double>();
  if (!reply)
    fail(ErrorCode::device_lost, "offramp-bench-client failed on request '{}'",
         format_request(request));
  return reply->message;
}

void Client::finish() {
  socket_ = {};
  if (const int status = process_->wait(); status != 0) {
    fail(ErrorCode::device_lost, "offramp-bench-client exited with status {}", status);
  }
}

ScriptClient::ScriptClient(Arguments prefix, const Arguments& command) {
  std::signal(SIGPIPE, SIG_IGN);
  const auto make_pipe = [] {
    std::array<int, 2> fds{};
    check_system_call(::pipe2(fds.data(), O_CLOEXEC), "create a pipe");
    return std::pair{FileDescriptor{fds[0]}, FileDescriptor{fds[1]}};
  };
  {
    auto [input, requests] = make_pipe();
    auto [replies, output] = make_pipe();
    prefix.insert(prefix.begin(), "env");  // so that a missing program also shows as EOF
    prefix.append_range(command);
    process_.emplace(
        SpawnOptions{.arguments = prefix, .descriptors = {input.get_fd(), output.get_fd(), -1}});
    requests_ = std::move(requests);
    replies_ = std::move(replies);
  }
  if (read_line() != "ready")
    fail(ErrorCode::unavailable, "cannot start {}: it did not print 'ready'", command.front());
}

double ScriptClient::measure_call(const std::string& line) {
  check_system_call(::write(requests_.get_fd(), (line + '\n').data(), line.size() + 1),
                    "write a request to the client");
  const std::string reply = read_line();
  if (reply.empty()) fail(ErrorCode::device_lost, "the client failed on request '{}'", line);
  return std::stod(reply);
}

std::string ScriptClient::read_line() {
  std::string line;
  for (char character = 0; ::read(replies_.get_fd(), &character, 1) == 1 && character != '\n';)
    line += character;
  return line;
}

ForcedClient::ForcedClient(Arguments options, const std::string& library,
                           const Arguments& variables)
    : Client{make_forced_prefix(std::move(options), get_path() / "report%r.json", variables),
             library} {}

void ForcedClient::finish_and_verify() {
  Client::finish();
  const fs::directory_iterator report{get_path()};  // its name depends on the rank
  if (report == std::default_sentinel) fail(ErrorCode::device_lost, "no report was written");
  const Json routines = Json::parse(std::ifstream{report->path()}).at("routines");
  const auto is_fully_offloaded = [](const Json& row) {
    // A workspace query runs on the host, and may make further queries.
    const Json& skipped = row.at("stayed");
    return row.at("calls") == row.at("offloaded").get<int>() + skipped.value("workspace_query", 0) +
                                  skipped.value("inside_host_call", 0);
  };
  if (routines.empty()) fail(ErrorCode::device_lost, "no call was intercepted");
  for (const Json& row : routines) {
    if (!is_fully_offloaded(row))
      fail(ErrorCode::device_lost, "calls did not run on the device: {}", row.dump());
  }
}

CallRequest make_square_request(Routine routine, std::int64_t n) {
  return {{.routine = routine, .diag = Diagonal::unit, .m = n, .n = n, .k = n}};
}

std::string format_request(const CallRequest& request) {
  if (request.fft) return fmt::format("fft {}^{}", request.fft->n, request.fft->rank);
  if (const auto& call = request.lapack) {
    return fmt::format("{} {}n={}{}{}", SymbolName{call->routine}.view(),
                       call->get_row_count() != call->n ? fmt::format("m={} ", call->m) : "",
                       call->n, call->nrhs > 1 ? fmt::format(" nrhs={}", call->nrhs) : "",
                       computes_vectors(*call) ? " with vectors" : "");
  }
  const BlasCall& call = request.blas;
  const std::string name =
      fmt::format("{}{}", request.convention == Convention::cblas ? "cblas_" : "",
                  SymbolName{call.routine}.view());
  if (call.m == call.n && call.n == call.k) return fmt::format("{} n={}", name, call.n);
  return fmt::format("{} {}{} {}x{}x{}", name, static_cast<char>(call.trans_a),
                     static_cast<char>(call.trans_b), call.m, call.n, call.k);
}

std::string get_openblas_library() {
  const std::string configured = get_environment_value("OFFRAMP_CPU_BLAS");
  return configured.empty() ? "libopenblas.so.0" : configured;
}

std::string get_reference_library() {
  std::string path = get_environment_value("OFFRAMP_REFERENCE_BLAS");
  if (path.empty()) path = "/usr/lib/x86_64-linux-gnu/blas/libblas.so.3";
  if (!fs::exists(path)) {
    fail(ErrorCode::unavailable, "no reference BLAS at {}; set OFFRAMP_REFERENCE_BLAS", path);
  }
  return path;
}

std::vector<HostBaseline> list_host_baselines() {
  std::vector<HostBaseline> baselines{{"OpenBLAS", get_openblas_library()}};
  if (const std::string root = get_environment_value("MKLROOT"); !root.empty())
    baselines.push_back({"MKL", root + "/lib/libmkl_rt.so"});
  return baselines;
}

std::string get_gpu_description() {
  return std::string{open_local_device(DeviceName::parse("cuda"))->get_info().description.view()};
}

fs::path find_toolkit_library(const std::string& name) {
  for (const std::string& home :
       {get_environment_value("CUDA_HOME"), std::string{"/usr/local/cuda"}}) {
    for (const int major : {13, 12, 11}) {
      fs::path file = fmt::format("{}/lib64/lib{}.so.{}", home, name, major);
      if (!home.empty() && fs::exists(file)) return file;
    }
  }
  fail(ErrorCode::unavailable, "baseline library lib{} is not in CUDA_HOME or /usr/local/cuda",
       name);
}

Arguments make_library_path_prefix(const fs::path& library) {
  return {"env", fmt::format("LD_LIBRARY_PATH={}:{}", get_environment_value("LD_LIBRARY_PATH"),
                             library.parent_path().string())};
}

void for_each_nvblas_setting(const std::function<void(const Arguments&)>& run) {
  const fs::path nvblas = find_toolkit_library("nvblas");
  const TemporaryDirectory scratch;
  const std::string settings = scratch.get_path() / "nvblas.conf";
  Arguments prefix = make_library_path_prefix(nvblas);
  prefix.insert(prefix.end(), {"NVBLAS_CONFIG_FILE=" + settings, "LD_PRELOAD=" + nvblas.string()});
  for (const int tile : {1024, 2048, 4096, 8192}) {
    for (const char* pinning : {"", "NVBLAS_AUTOPIN_MEM_ENABLED"}) {
      std::ofstream{settings} << fmt::format(
          "NVBLAS_LOGFILE /dev/null\nNVBLAS_CPU_BLAS_LIB {}\nNVBLAS_GPU_LIST 0\nNVBLAS_TILE_DIM "
          "{}\n{}\n",
          get_openblas_library(), tile, pinning);
      run(prefix);
    }
  }
}

std::string find_python() {
  const auto sibling = get_private_file("../../bin/python3").lexically_normal();
  return std::filesystem::exists(sibling) ? sibling : "python3";
}

bool try_run_command(Arguments prefix, const Arguments& command) {
  prefix.append_range(command);
  try {
    return Process{{.arguments = prefix, .descriptors = {-1, -1, -1}}}.wait() == 0;
  } catch (const Error&) {
    return false;
  }
}

double measure_warm_median(int round_count, const std::function<double()>& timer) {
  return measure_interleaved_medians(round_count, {timer}).front();
}

double compute_geometric_mean(const std::vector<double>& values) {
  double log_sum = 0;
  for (const double value : values) log_sum += std::log(value);
  return std::exp(log_sum / static_cast<double>(values.size()));
}

double compute_median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

std::vector<double> measure_interleaved_medians(
    int round_count, const std::vector<std::function<double()>>& timers) {
  for (const auto& timer : timers) timer();
  std::vector<std::vector<double>> samples(timers.size());
  for (int round = 0; round < round_count; ++round) {
    for (std::size_t position = 0; position < timers.size(); ++position) {
      const std::size_t index = (position + round) % timers.size();
      samples[index].push_back(timers[index]());
    }
  }
  std::vector<double> medians(samples.size());
  std::ranges::transform(samples, medians.begin(), compute_median);
  return medians;
}

}  // namespace offramp::bench
