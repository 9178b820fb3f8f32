#include "job/member.hpp"

#include "base/error.hpp"

namespace offramp {

Socket send_job_request(const JobSettings& settings, const JobRequest& request) {
  Socket socket = Socket::connect(settings.socket_name.view());
  socket.send(request);
  return socket;
}

void log_to_job(const JobSettings& settings, const std::string& line) noexcept {
  try {
    const std::string rank = settings.rank >= 0 ? fmt::format("rank {}: ", settings.rank) : "";
    send_job_request(settings, {.kind = JobRequest::Kind::log, .text{rank + line}}).receive<char>();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the job has ended
  }
}

std::vector<std::size_t> get_assigned_devices(const JobSettings& settings,
                                              const MpiRankInfo& rank_info,
                                              const CpuAllocation& cores) {
  DeviceMask assignment = settings.get_default_assignment();
  if (settings.needs_assignment(rank_info.local_rank_count, get_visible_gpus())) {
    const auto reply = send_job_request(settings, {JobRequest::Kind::assign, 0, cores, rank_info})
                           .receive<DeviceMask>();
    if (reply) assignment = reply->message;
  }
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < max_devices; ++index) {
    if ((assignment >> index & 1) != 0) indices.push_back(index);
  }
  return indices;
}

std::unique_ptr<SharedMemory> map_job_memory(std::string_view socket_name, JobRequest::Kind kind) {
  const Socket socket = Socket::connect(socket_name);
  socket.send(JobRequest{kind});
  const auto reply = socket.receive<char>();
  if (!reply) fail(ErrorCode::unavailable, "the job has ended");
  return std::make_unique<SharedMemory>(reply->attachment);
}

}  // namespace offramp
