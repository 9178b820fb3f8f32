// The state that all of a process's intercepted calls share.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "base/mpi_rank_info.hpp"
#include "base/shared_memory.hpp"
#include "frontends/intercept/engine/job_device.hpp"
#include "frontends/intercept/engine/process_pool.hpp"
#include "job/result_table.hpp"

namespace offramp {

/// One for each process. It is never destroyed: other threads may be calling during exit.
class Engine {
 public:
  explicit Engine(JobState& job_state) : job{job_state} {}

  bool is_forced() const { return job.settings.mode == OffloadMode::always; }

  /// If so, calls are placed as for `JobState::predicted_gpu`, but no device is opened.
  bool is_predicting() const { return job.settings.mode == OffloadMode::never; }

  /// If so, placement may depend on nothing that could differ between ranks.
  bool must_match_other_ranks() const {
    return rank_info_.has_several_ranks && !job.settings.ranks_may_differ;
  }

  bool is_device_same_for_all_ranks() const {
    return rank_info_.is_single_node && !has_own_gpu_list_ && job.settings.device_count == 1;
  }

  /// Returns how many ranks share each GPU, or where that is unknown, an estimate that is the same
  /// on all ranks. Requires a call to `get_working_devices`.
  int count_ranks_per_device() const;

  const MpiRankInfo& get_rank_info() const { return rank_info_; }
  int get_thread_count() const { return cores_.thread_count; }

  /// Returns the calibration with the key that `get_key` returns, or null.
  const Calibration* find_calibration(const auto& get_key) const {
    return job.calibrations.empty() || must_match_other_ranks() ? nullptr
                                                                : job.calibrations.find(get_key());
  }

  /// Returns the `thread_limit` for `call`. `library_limit` is the host library's, or 0.
  int get_worker_thread_limit(const MathCall& call, int library_limit) const;

  /// Returns the devices that are not lost. A `thread_limit` above 0 is shared by the CPU workers.
  std::vector<JobDevice*> get_working_devices(int thread_limit);

  /// The first call starts threads, so only opening a device makes it.
  ProcessResources& get_resources();

  /// Returns null unless all ranks are on this node and their devices are interchangeable.
  ResultTable* get_result_table();

  /// An MPI library's transfers into the program's memory may bypass the page tables.
  bool may_track_writes() const { return !rank_info_.has_several_ranks; }
  void stop_tracking();

  JobState& job;

 private:
  /// Required before any other thread starts.
  void ensure_exit_watcher();

  MpiRankInfo rank_info_ = MpiRankInfo::get_for_this_process();
  CpuAllocation cores_ = CpuAllocation::get_for_this_process().get_for_rank(rank_info_);
  bool has_own_gpu_list_ = rank_info_.differs_from_launcher("CUDA_VISIBLE_DEVICES");
  /// False if a lower thread count, such as the one that joblib sets, already divides the cores.
  bool shares_cores_with_pool_ = !rank_info_.has_several_ranks &&
                                 cores_.thread_count == CPU_COUNT(&cores_.mask) &&
                                 is_pool_process();

  std::mutex mutex_;
  std::deque<JobDevice> devices_;
  bool has_exit_watcher_ = false;
  std::unique_ptr<SharedMemory> trace_;
  std::optional<ProcessResources> resources_;
  std::optional<ResultTable> result_table_;
  bool may_have_result_table_ = rank_info_.is_single_node;
};

/// Logs `message`, and exits the process with code 69.
[[noreturn]] void stop_process(JobState& job, const std::string& message);
[[noreturn]] void stop_for_no_fallback(JobState& job, std::string_view cause);

}  // namespace offramp
