#include "frontends/intercept/engine/engine.hpp"

#include <sysexits.h>

#include <algorithm>
#include <cstdlib>

#include "frontends/intercept/engine/exit_watcher.hpp"
#include "job/member.hpp"

namespace offramp {

int Engine::get_worker_thread_limit(const MathCall& call, int library_limit) const {
  if (!shares_cores_with_pool_) return library_limit;
  // With the threads that the library itself would use, the vectors equal the parent process's.
  return returns_vectors(call) ? std::max(library_limit, 1) : 1;
}

std::vector<JobDevice*> Engine::get_working_devices(int thread_limit) {
  const auto is_worker = [&](std::size_t index) {
    return job.settings.device_names[index].get_backend().shares_host;
  };
  if (const std::lock_guard lock{mutex_}; devices_.empty()) {
    const std::vector<std::size_t> indices =
        is_predicting() ? std::vector<std::size_t>{0}
                        : get_assigned_devices(job.settings, rank_info_, cores_);
    const auto worker_count = static_cast<int>(std::ranges::count_if(indices, is_worker));
    for (int worker = 0; const std::size_t index : indices) {
      devices_.emplace_back(
          *this, index, is_worker(index) ? cores_.get_partition(worker++, worker_count) : cores_,
          host_memory_limit / indices.size());
    }
  }
  const auto worker_count =
      static_cast<int>(std::ranges::count_if(devices_, &JobDevice::is_worker));
  std::vector<JobDevice*> working;
  for (JobDevice& device : devices_) {
    JobDevice& limited = thread_limit > 0 && device.is_worker()
                             ? device.limit_threads(std::max(1, thread_limit / worker_count))
                             : device;
    if (!limited.is_lost()) working.push_back(&limited);
  }
  return working;
}

int Engine::count_ranks_per_device() const {
  constexpr int nominal_cores_per_gpu = 16;
  if (!rank_info_.has_several_ranks) return 1;
  if (rank_info_.is_single_node && !has_own_gpu_list_)
    return divide_up(rank_info_.local_rank_count, static_cast<int>(job.settings.device_count));
  return std::clamp(nominal_cores_per_gpu / cores_.thread_count, 1, rank_info_.rank_count);
}

ProcessResources& Engine::get_resources() {
  const std::lock_guard lock{mutex_};
  if (resources_) return *resources_;
  ensure_exit_watcher();
  if (job.settings.has_trace)
    trace_ = map_job_memory(job.settings.socket_name.view(), JobRequest::Kind::trace);
  return resources_.emplace(cores_.thread_count, trace_ ? &trace_->as<Trace>() : nullptr);
}

void Engine::ensure_exit_watcher() {
  if (!has_exit_watcher_) start_exit_watcher();
  has_exit_watcher_ = true;
}

ResultTable* Engine::get_result_table() {
  get_working_devices(0);  // completes the job's list of devices
  const std::lock_guard lock{mutex_};
  if (result_table_ || !may_have_result_table_) return result_table_ ? &*result_table_ : nullptr;
  ensure_exit_watcher();
  try {
    return &result_table_.emplace([&] {
      auto reply = send_job_request(job.settings, {JobRequest::Kind::results}).receive<char>();
      if (!reply) fail(ErrorCode::unavailable, "the job has ended");
      if (!reply->attachment) fail(ErrorCode::unsupported, "the ranks share no result table");
      return std::move(reply->attachment);
    });
  } catch (const Error& error) {
    if (error.get_code() != ErrorCode::unsupported) throw;
    may_have_result_table_ = false;
    return nullptr;
  }
}

// A tracker that starts later finds the program's descriptor.
void Engine::stop_tracking() {
  const std::lock_guard lock{mutex_};
  if (resources_) resources_->write_tracker.disable();
}

void stop_process(JobState& job, const std::string& message) {
  log_to_job(job.settings, message);
  ++job.stopped_by_no_fallback;
  std::exit(EX_UNAVAILABLE);
}

void stop_for_no_fallback(JobState& job, std::string_view cause) {
  stop_process(job, fmt::format("{}; stopping, because of --no-fallback", cause));
}

}  // namespace offramp
