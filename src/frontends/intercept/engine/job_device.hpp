// One of the job's devices, as one process sees it.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/cpu_allocation.hpp"
#include "base/error.hpp"
#include "job/state.hpp"
#include "offload/cost_model.hpp"
#include "offload/device_context.hpp"

namespace offramp {

class Engine;

class JobDevice {
 public:
  /// `index` is in the job's list. `cores` and `host_bytes` are its share of the process's.
  JobDevice(Engine& engine, std::size_t index, const CpuAllocation& cores,
            std::uint64_t host_bytes);

  bool is_worker() const { return name.get_backend().shares_host; }

  /// Opens the device on first use, or waits for that. Throws if it cannot be opened.
  DeviceContext& get_context();
  void start_in_background();

  /// Has the built-in efficiencies. Opens the device on first use.
  DeviceModel get_model();

  /// Returns the fastest device that this one may turn out to be, without opening it.
  DeviceModel get_best_case_model() const;

  /// Returns this device, or if it has more than `thread_count` threads, a worker with that many.
  JobDevice& limit_threads(int thread_count);

  /// True after too many failures, and during the back-off after a failure to open.
  bool is_lost() const { return Clock::now() < retry_time_.load(); }

  /// Logs the first and the last failure. If the server has exited, the next call starts another.
  /// Under --no-fallback this exits the process.
  /// `context` is the one that failed, or null if opening did.
  void report_failure(const MathCall& call, const Error& error, const DeviceContext* context,
                      bool can_fall_back = true);

  const DeviceName name;
  const Calibration* const calibration;  ///< may be null

 private:
  std::unique_ptr<DeviceContext> open_context() const;
  ContextLimits get_limits(std::uint64_t memory_bytes) const;
  DeviceModel make_model(const DeviceInfo& info, std::uint64_t memory_bytes) const;

  /// Returns true if the device is now lost for good.
  bool schedule_retry(ErrorCode code, const DeviceContext* context);

  Engine& engine_;
  std::size_t index_;
  CpuAllocation cores_;
  std::uint64_t host_bytes_;
  std::string visible_gpus_ = get_visible_gpus();

  std::mutex mutex_;
  std::unique_ptr<DeviceContext> context_;
  std::vector<std::unique_ptr<DeviceContext>> dead_contexts_;  // other threads may still use them
  std::optional<DeviceModel> model_;
  std::size_t retry_count_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> is_starting_ = false;
  std::atomic<Clock::time_point> retry_time_{};

  std::mutex thread_limit_mutex_;  // `mutex_` is held while the device opens
  std::map<int, std::unique_ptr<JobDevice>> by_thread_limit_;
};

}  // namespace offramp
