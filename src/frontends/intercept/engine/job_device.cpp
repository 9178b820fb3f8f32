#include "frontends/intercept/engine/job_device.hpp"

#include "base/thread.hpp"
#include "device/proxy/proxy_device.hpp"
#include "frontends/intercept/engine/engine.hpp"
#include "job/member.hpp"
#include "offload/calibration_file.hpp"
#include "offload/plan/build_plans.hpp"

namespace offramp {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t predicted_gpu_bytes = 80 * GiB;
constexpr std::size_t max_restart_count = 3;
constexpr std::array<Duration, 5> retry_delays{0s, 20ms, 200ms, 2s, 10s};

bool is_responding(Device& device) try {
  device.query_memory();
  return true;
} catch (const std::exception&) {
  return false;
}

}  // namespace

JobDevice::JobDevice(Engine& engine, std::size_t index, const CpuAllocation& cores,
                     std::uint64_t host_bytes)
    : name{engine.is_predicting() ? DeviceName{engine.job.predicted_gpu.hardware.backend_index}
                                  : engine.job.settings.device_names[index]},
      calibration{engine.find_calibration(
          [&] { return get_calibration_key(name, engine.job.settings.server_settings_hash); })},
      engine_{engine},
      index_{index},
      cores_{cores},
      host_bytes_{host_bytes} {}

ContextLimits JobDevice::get_limits(std::uint64_t memory_bytes) const {
  const JobSettings& settings = engine_.job.settings;
  return {host_bytes_, settings.memory.get_bytes(memory_bytes), settings.job_id,
          engine_.count_ranks_per_device()};
}

std::unique_ptr<DeviceContext> JobDevice::open_context() const {
  ProcessResources& resources = engine_.get_resources();
  const auto connect = [&] {
    // One timeout may be this rank's alone. A second shows that the server serves nobody.
    return Connection{
        .socket = send_job_request(
            engine_.job.settings,
            {JobRequest::Kind::device, index_, cores_, engine_.get_rank_info(), {visible_gpus_}}),
        .may_kill_server =
            !engine_.get_rank_info().has_several_ranks || is_worker() || has_failed_};
  };
  std::unique_ptr<Device> device;
  try {
    device = open_proxy_device(connect);
  } catch (const Error& error) {
    if (error.get_code() != ErrorCode::device_lost) throw;
    device = open_proxy_device(connect);  // the request may have reached a server that was exiting
  }
  const ContextLimits limits = get_limits(device->query_memory().total);
  return std::make_unique<DeviceContext>(std::move(device), limits, resources,
                                         engine_.job.get_device_counters(name));
}

DeviceContext& JobDevice::get_context() {
  const std::lock_guard lock{mutex_};
  if (!context_) {
    context_ = open_context();
    retry_count_ = 0;
  }
  return *context_;
}

void JobDevice::start_in_background() {
  if (engine_.is_predicting() || is_starting_.exchange(true)) return;
  start_thread("offramp-start", [this] {
    try {
      take_private_descriptor_table();
      // Compiling takes seconds of the program's cores, and the device may never be used.
      if (!get_model().info.compiles_kernels) warm_up(get_context());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call reports it
    }
  }).detach();
}

DeviceModel JobDevice::make_model(const DeviceInfo& info, std::uint64_t memory_bytes) const {
  HardwareRates hardware = info.hardware;
  if (engine_.must_match_other_ranks() && !engine_.is_device_same_for_all_ranks())
    hardware.link_bytes = name.get_backend().nominal_link_bytes;
  PerformanceProfile profile{hardware, name.get_backend(), engine_.get_thread_count()};
  if (calibration != nullptr) {
    profile.latencies = calibration->latencies;
    profile.transfer_rate = calibration->transfer_rate;
  }
  const ContextLimits limits = get_limits(memory_bytes);
  return {profile, info, get_working_memory_limit(info.shares_host, memory_bytes, limits),
          get_result_buffer_limit(limits)};
}

DeviceModel JobDevice::get_model() {
  if (engine_.is_predicting()) return make_model(engine_.job.predicted_gpu, predicted_gpu_bytes);
  if (const std::lock_guard lock{mutex_}; model_) return *model_;
  Context& context = get_context().get_context();
  const DeviceModel model =
      make_model(context.get_info(), context.get_device().query_memory().total);
  const std::lock_guard lock{mutex_};
  return model_.emplace(model);
}

DeviceModel JobDevice::get_best_case_model() const {
  DeviceModel model = make_model(
      {.shares_host = is_worker(), .hardware = get_cpu_rates(cores_.thread_count)}, 1024 * GiB);
  if (!is_worker()) model.profile.efficiencies = nullptr;
  return model;
}

JobDevice& JobDevice::limit_threads(int thread_count) {
  if (thread_count >= cores_.thread_count) return *this;
  const std::lock_guard lock{thread_limit_mutex_};
  std::unique_ptr<JobDevice>& limited = by_thread_limit_[thread_count];
  if (!limited)
    limited = std::make_unique<JobDevice>(engine_, index_, CpuAllocation{cores_.mask, thread_count},
                                          host_bytes_);
  return *limited;
}

void JobDevice::report_failure(const MathCall& call, const Error& error,
                               const DeviceContext* context, bool can_fall_back) {
  const JobSettings& settings = engine_.job.settings;
  const std::string message =
      error.get_code() == ErrorCode::unavailable
          ? fmt::format("{} is not available: {}", name.to_string(), error.what())
          : fmt::format("{} failed on {}: {}", describe_call(call), name.to_string(), error.what());
  if (settings.no_fallback) stop_for_no_fallback(engine_.job, message);
  const bool is_first = !has_failed_.exchange(true);
  if (schedule_retry(error.get_code(), context)) {
    log_to_job(settings, message + "; it keeps failing, so this process no longer uses it");
  } else if (is_first) {
    log_to_job(settings, fmt::format("{}; {} (see 'offramp doctor')", message,
                                     can_fall_back ? "falling back to the host" : "retrying"));
  }
}

bool JobDevice::schedule_retry(ErrorCode code, const DeviceContext* context) {
  const std::lock_guard lock{mutex_};
  if (context != nullptr && context != context_.get())
    return false;  // another thread has retired it
  const bool is_transient = code == ErrorCode::out_of_memory;
  if (code == ErrorCode::bad_argument || is_lost() || (context_ && is_transient)) return false;

  bool is_exhausted = false;
  if (context_ && !is_responding(context_->get_context().get_device())) {
    dead_contexts_.push_back(std::move(context_));
    is_exhausted = dead_contexts_.size() > max_restart_count;
  } else {  // it cannot be opened, or it responds and still fails
    const std::size_t index = std::min(retry_count_++, retry_delays.size() - 1);
    retry_time_ = Clock::now() + retry_delays[index];
    is_exhausted = !is_transient && retry_count_ > retry_delays.size();
  }
  if (is_exhausted) retry_time_ = Clock::time_point::max();
  return is_exhausted;
}

}  // namespace offramp
