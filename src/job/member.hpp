// Sends requests from a process of the job to `offramp run`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/shared_memory.hpp"
#include "base/socket.hpp"
#include "job/request.hpp"
#include "job/settings.hpp"

namespace offramp {

Socket send_job_request(const JobSettings& settings, const JobRequest& request);

/// Writes `line` to the standard error of `offramp run`. The program's own may be a data file.
void log_to_job(const JobSettings& settings, const std::string& line) noexcept;

/// Returns the indices, in the job's device list, of the devices assigned to this process.
std::vector<std::size_t> get_assigned_devices(const JobSettings& settings,
                                              const MpiRankInfo& rank_info,
                                              const CpuAllocation& cores);

/// Maps the job's state or trace. Throws `unavailable` if the job has ended.
std::unique_ptr<SharedMemory> map_job_memory(std::string_view socket_name, JobRequest::Kind kind);

}  // namespace offramp
