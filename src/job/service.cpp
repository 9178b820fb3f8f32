#include "job/service.hpp"

#include <poll.h>
#include <sysexits.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/proxy/relay.hpp"
#include "device/proxy/session.hpp"
#include "job/regions.hpp"
#include "offload/calibration_file.hpp"

namespace offramp {
namespace {

// Linux may divide CPU time by session first. OpenBLAS's idle threads spin and yield, but only to
// their own session, so a worker joins that session. Otherwise it gets its own, since it also
// yields and would lose whole time slices to the session's other processes.
ProcessIsolation choose_worker_isolation(pid_t caller) {
  std::string mappings;
  std::getline(std::ifstream{fmt::format("/proc/{}/maps", caller)}, mappings, '\0');
  return mappings.contains("openblas") ? ProcessIsolation::own_group
                                       : ProcessIsolation::own_session;
}

JobRequest make_rank_request(pid_t process) {
  JobRequest request{.rank_info = MpiRankInfo::get_for_process(process)};
  ::sched_getaffinity(process, sizeof request.cores.mask, &request.cores.mask);
  return request;
}

/// 132 multiprocessors at 1.98 GHz, whose FP64 tensor cores match FP32, on PCIe 5 x16.
DeviceInfo make_nominal_gpu() {
  constexpr double peak_flops = 132 * 128 * 2 * 1.98e9;
  return {.description{"nominal H100"},
          .hardware{.backend_index = DeviceName::parse("cuda").backend_index,
                    .fp32_flops = peak_flops,
                    .fp64_flops = peak_flops,
                    .link_bytes = 1e9 * OffloadPotential::link_bytes_per_nanosecond}};
}

}  // namespace

JobService::JobService(const JobSettings& settings) : settings_{settings} {
  std::random_device random;
  settings_.socket_name = {fmt::format("offramp-{}-{:08x}{:08x}", ::getpid(), random(), random())};
  listener_ = Socket::listen(settings_.socket_name.view());
  if (!settings_.is_one_of_several_launchers)
    settings_.job_id = std::hash<std::string_view>{}(settings_.socket_name.view()) | 1;
  settings_.visible_gpus = {get_visible_gpus()};
  state_.settings = settings_;
  if (settings_.mode != OffloadMode::never) {
    load_calibrations(state_.calibrations);
  } else {
    const DeviceName name = settings_.device_names.front();
    const bool has_gpu =
        name.get_backend().is_surveyed && name.ordinal < std::ssize(assigner_.get_gpus());
    state_.predicted_gpu = has_gpu ? assigner_.get_gpus()[name.ordinal].info : make_nominal_gpu();
  }
  // Not on demand, because the rank that made a call first may have exited by then.
  if (settings_.is_one_of_several_launchers && MpiRankInfo::get_for_this_process().is_single_node)
    result_file_.join_job(settings_.job_id);
  if (!settings_.has_trace) return;
  trace_file_ = create_shared_file("offramp-trace", sizeof(Trace));
  trace_memory_.emplace(trace_file_);
}

// A driver that is still starting cannot be interrupted, and the job must not wait for it.
JobService::~JobService() {
  for (Server& server : servers_) {
    if (!server.has_had_client) server.process.detach();
  }
}

void JobService::serve_until_readable(int descriptor) {
  while (true) {
    const int survey_descriptor = starting_ranks_.empty() ? -1 : assigner_.start_survey();
    if (survey_descriptor < 0) start_ranks_gpu_servers();
    std::vector<pollfd> poll_fds{{descriptor, POLLIN},
                                 {listener_.get_fd(), POLLIN},
                                 {result_file_.get_listener_fd(), POLLIN},
                                 {survey_descriptor, POLLIN}};
    for (const Socket& caller : callers_) poll_fds.push_back({caller.get_fd(), POLLIN});
    if (::poll(poll_fds.data(), poll_fds.size(), -1) < 0) continue;

    auto event = poll_fds.begin() + 4;
    callers_.remove_if([&](const Socket& caller) {
      const bool is_readable = (event++)->revents != 0;
      if (is_readable) handle_request(caller);
      return is_readable;
    });
    if (poll_fds[1].revents != 0) {
      if (auto caller = listener_.accept()) callers_.push_back(std::move(*caller));
    }
    if (poll_fds[2].revents != 0) result_file_.serve_peer();
    if (poll_fds[3].revents != 0) assigner_.get_gpus();
    if (poll_fds[0].revents != 0) return;
  }
}

void JobService::remove_ended_servers() {
  servers_.remove_if([](Server& server) { return server.process.has_ended(); });
}

void JobService::handle_request(const Socket& caller) {
  const auto received = caller.receive<JobRequest>();
  if (!received) return;
  const JobRequest& request = received->message;
  try {
    switch (request.kind) {
      case JobRequest::Kind::state:
        caller.send(char{}, state_file_.get_fd());
        break;
      case JobRequest::Kind::trace:
        caller.send(char{}, trace_file_.get_fd());
        break;
      case JobRequest::Kind::results:
        caller.send(char{}, get_result_file());
        break;
      case JobRequest::Kind::log:
        log_once(request.text.view());
        caller.send(char{});
        break;
      case JobRequest::Kind::regions:
        caller.send(choose_region_device(caller.get_peer_pid()));
        break;
      case JobRequest::Kind::assign:
        caller.send(assign_devices(request));
        break;
      case JobRequest::Kind::start:
        start_gpu_servers(caller.get_peer_pid(), request);
        break;
      case JobRequest::Kind::device:
        connect_to_server(caller, request);
        break;
    }
  } catch (const Error& error) {
    proxy::reject_client(error, caller);
  }
}

DeviceMask JobService::assign_devices(const JobRequest& request) {
  if (settings_.uses_any_gpu) {
    settings_.device_count = std::clamp<std::size_t>(assigner_.get_gpus().size(), 1, max_devices);
    for (int ordinal = 0; DeviceName& name : settings_.device_names)
      name = settings_.device_names.front().with_ordinal(ordinal++);
    state_.settings.device_names = settings_.device_names;
    state_.settings.device_count = settings_.device_count;
  }
  return assigner_.assign_devices(settings_, request.rank_info, request.cores);
}

int JobService::get_result_file() {
  if (!assigner_.are_interchangeable(settings_.get_devices())) return -1;
  if (!settings_.is_one_of_several_launchers) result_file_.create();
  return result_file_.get_fd();
}

// Deduplicates, because every process of the job may report the same missing device.
void JobService::log_once(std::string_view line) {
  if (logged_lines_.emplace(line).second) log_message(line);
}

RegionsReply JobService::choose_region_device(pid_t process) {
  if (settings_.has_named_worker && !amd_has_device_) amd_has_device_ = has_amd_plugin_device();
  const bool has_gpu = settings_.has_surveyed_gpu();
  const bool is_amd = amd_has_device_.value_or(false);
  RegionsReply reply{settings_.has_named_worker && !is_amd && !find_worker_regions_obstacle(state_),
                     !has_gpu};
  if (is_amd)
    log_once("GCC's plugin for AMD GPUs has a device, so regions run there and not on cpu");

  const auto get_variable = read_initial_variables(process);
  // GCC 12 runs regions on the host even if offloading is mandatory.
  if (normalize_text(get_variable("OMP_TARGET_OFFLOAD")) == "mandatory" &&
      !settings_.has_named_worker && !has_gpu && !has_amd_plugin_device()) {
    log_once(
        "OMP_TARGET_OFFLOAD is mandatory, but there is no GPU; to use the CPU worker, add --device "
        "cpu");
    reply.exit_code = EX_UNAVAILABLE;
  }
  // A rank that has set CUDA_VISIBLE_DEVICES itself uses the first GPU listed.
  if (has_gpu &&
      get_variable("CUDA_VISIBLE_DEVICES") == get_environment_value("CUDA_VISIBLE_DEVICES")) {
    const JobRequest request = make_rank_request(process);
    const DeviceMask assignment =
        request.rank_info.local_rank_count > 1 ? assign_devices(request) : ~DeviceMask{0};
    for (std::size_t index = settings_.device_count; index-- > 0;) {
      const DeviceName name = settings_.get_devices()[index];
      if ((assignment >> index & 1) != 0 && name.get_backend().is_surveyed)
        reply.gpu = name.ordinal % 100;
    }
  }
  return reply;
}

void JobService::connect_to_server(const Socket& caller, const JobRequest& request) {
  if (request.device >= settings_.device_count)
    fail(ErrorCode::bad_argument, "device index {} is outside [0, {})", request.device,
         settings_.device_count);
  const DeviceName name = settings_.get_devices()[request.device];
  if (name.get_backend().is_remote) return connect_to_relay(name.ordinal, caller);
  Server& server = get_server(name, caller.get_peer_pid(), request);
  server.has_had_client = true;
  server.process.add_client(caller);
}

// A rank's GPU is known only after the survey, for which other requests must not wait.
void JobService::start_gpu_servers(pid_t caller, const JobRequest& request) {
  JobRequest rank_request = make_rank_request(caller);
  if (settings_.is_one_of_several_launchers || rank_request.rank_info.has_several_ranks) {
    rank_request.text = request.text;
    assigner_.start_survey();
    starting_ranks_.push_back(rank_request);
    return;
  }
  for (const DeviceName name : settings_.get_devices()) {
    if (name.get_backend().is_surveyed) get_server(name, caller, request);
  }
}

void JobService::start_ranks_gpu_servers() try {
  for (const JobRequest& request : std::exchange(starting_ranks_, {})) {
    DeviceMask assignment = settings_.get_default_assignment();
    if (settings_.needs_assignment(request.rank_info.local_rank_count, request.text.view()))
      assignment = assign_devices(request);
    for (int index = 0; const DeviceName name : settings_.get_devices()) {
      if ((assignment >> index++ & 1) != 0 && name.get_backend().is_surveyed)
        get_server(name, 0, request);
    }
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the rank's first call reports it
}

JobService::Server& JobService::get_server(DeviceName name, pid_t caller,
                                           const JobRequest& request) {
  remove_ended_servers();
  // A GPU has one server for the job. A CPU worker belongs to one process, and uses its cores.
  const bool is_worker = name.get_backend().shares_host;
  const std::string caller_gpus{request.text.view()};
  auto server = std::ranges::find_if(servers_, [&](const Server& running) {
    return !is_worker && running.device == name && running.visible_gpus == caller_gpus;
  });
  // A caller that has unset the variable still gets no more GPUs than the job had.
  std::vector<std::string> variables(caller_gpus.empty() ? 0 : 1, caller_gpus);
  // Streams that share a hardware queue run in order, and by default there are only eight.
  if (request.rank_info.local_rank_count > 2 &&
      std::getenv("CUDA_DEVICE_MAX_CONNECTIONS") == nullptr)
    variables.emplace_back("CUDA_DEVICE_MAX_CONNECTIONS=32");
  if (server == servers_.end() && !is_worker && settings_.is_one_of_several_launchers &&
      caller_gpus == get_visible_gpus() && name.ordinal < std::ssize(assigner_.get_gpus())) {
    // By the GPU's identity, because ranks may number the same GPU differently.
    const std::string shared_name =
        fmt::format("offramp-{}-{:x}-{}", ::geteuid(), settings_.job_id,
                    assigner_.get_gpus()[name.ordinal].info.identity.view());
    server = servers_.emplace(server, name, assigner_.get_near_cores(name.ordinal), shared_name,
                              variables);
  } else if (server == servers_.end()) {
    server = servers_.emplace(
        server, name, is_worker ? request.cores : CpuAllocation::get_for_this_process(), variables,
        is_worker ? choose_worker_isolation(caller) : ProcessIsolation::own_session);
  }
  server->visible_gpus = caller_gpus;
  return *server;
}

}  // namespace offramp
