// Serves the requests of a job's processes in `offramp run`.
#pragma once

#include <list>
#include <set>
#include <string>

#include "base/shared_memory.hpp"
#include "base/socket.hpp"
#include "device/proxy/server_process.hpp"
#include "job/device_assigner.hpp"
#include "job/request.hpp"
#include "job/result_file.hpp"
#include "job/state.hpp"
#include "runtime/trace.hpp"

namespace offramp {

/// Starts the servers, so that they are not the program's children, and stops them on destruction.
class JobService {
 public:
  explicit JobService(const JobSettings& settings);
  JobService(const JobService&) = delete;
  JobService& operator=(const JobService&) = delete;
  ~JobService();

  JobState& get_state() { return state_; }

  /// Requires `JobSettings::has_trace`.
  const Trace& get_trace() const { return trace_memory_->as<Trace>(); }

  /// Serves requests until `descriptor` is readable.
  void serve_until_readable(int descriptor);

  /// Call when a child may have ended.
  void remove_ended_servers();

 private:
  struct Server {
    template <class... Settings>
    Server(DeviceName name, const CpuAllocation& cores, const Settings&... settings)
        : device{name}, process{name, cores, settings...} {}
    DeviceName device;
    ServerProcess process;
    std::string visible_gpus;
    bool has_had_client = false;
  };

  void handle_request(const Socket& caller);
  DeviceMask assign_devices(const JobRequest& request);
  RegionsReply choose_region_device(pid_t process);
  int get_result_file();
  void log_once(std::string_view line);
  void start_gpu_servers(pid_t caller, const JobRequest& request);
  void start_ranks_gpu_servers();
  Server& get_server(DeviceName name, pid_t caller, const JobRequest& request);
  void connect_to_server(const Socket& caller, const JobRequest& request);

  FileDescriptor state_file_ = create_shared_file("offramp-job", sizeof(JobState));
  SharedMemory state_memory_{state_file_};
  JobState& state_ = state_memory_.as<JobState>();
  FileDescriptor trace_file_;
  std::optional<SharedMemory> trace_memory_;
  JobSettings settings_;
  DeviceAssigner assigner_;
  ResultFile result_file_;
  Socket listener_;
  std::list<Socket> callers_;
  std::list<Server> servers_;
  std::vector<JobRequest> starting_ranks_;  ///< `start` requests that wait for the survey
  std::optional<bool> amd_has_device_;
  std::set<std::string, std::less<>> logged_lines_;
};

}  // namespace offramp
