#include "frontends/api/job_context.hpp"

#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/cuda/cuda_device.hpp"
#include "job/chrome_trace.hpp"
#include "job/member.hpp"
#include "job/reason_texts.hpp"
#include "job/report.hpp"
#include "job/timeline.hpp"

namespace offramp::api {
namespace {

std::unique_ptr<SharedMemory> create_zeroed_memory(std::uint64_t bytes) {
  return std::make_unique<SharedMemory>(create_shared_file("offramp-job", bytes));
}

std::vector<std::string> read_command_line() {
  std::vector<std::string> arguments;
  std::ifstream file{"/proc/self/cmdline"};
  for (std::string argument; std::getline(file, argument, '\0');) arguments.push_back(argument);
  return arguments;
}

}  // namespace

JobContext::JobContext(bool is_forked_child) {
  const std::string job = get_environment_value(job_variable);
  try {
    state_ = map_job_memory(job, JobRequest::Kind::state);
    if (get_state().settings.has_trace) trace_ = map_job_memory(job, JobRequest::Kind::trace);
  } catch (const Error&) {  // there is no job, or this process has outlived it
    start_standalone_job(!is_forked_child && job.empty());
  }
}

void JobContext::start_standalone_job(bool writes_files) {
  is_standalone_ = true;
  state_ = create_zeroed_memory(sizeof(JobState));
  start_job_clock(get_state());
  JobSettings& settings =
      get_state().settings = {.job_id = rank_info_.job_id, .rank = rank_info_.rank};
  if (const std::string limit = normalize_text(get_environment_value("OFFRAMP_MEMORY"));
      !limit.empty()) {
    settings.memory = MemoryLimit::parse(limit);
  }
  if (!writes_files) return;
  if (const std::string path = get_environment_value("OFFRAMP_REPORT"); !path.empty()) {
    report_file_.emplace("report", path, rank_info_);
  }
  if (const std::string path = get_environment_value("OFFRAMP_TRACE"); !path.empty()) {
    trace_file_.emplace("trace", path, rank_info_);
    if (report_file_) trace_file_->require_distinct_from(*report_file_);
    trace_ = create_zeroed_memory(sizeof(Trace));
  }
}

DeviceName JobContext::resolve_device_name(std::string_view name) const {
  std::string requested = normalize_text(name);
  const JobSettings& settings = get_state().settings;
  if (!is_standalone_ && (requested.empty() || (requested == "cuda" && settings.uses_any_gpu))) {
    return settings.device_names[get_assigned_devices(settings, rank_info_, cores_).front()];
  }
  if (const auto listed = split_list(get_environment_value("OFFRAMP_DEVICE"));
      requested.empty() && !listed.empty()) {
    requested = listed[rank_info_.local_rank % listed.size()];
  }
  DeviceName device = requested.empty() ? find_default_device() : DeviceName::parse(requested);
  if (device.get_backend().is_surveyed && !requested.contains(':') && rank_info_.local_rank > 0) {
    device.ordinal = rank_info_.local_rank % std::max<int>(1, std::ssize(list_cuda_devices()));
  }
  return device;
}

std::string JobContext::format_report() const {
  const double seconds = get_job_seconds(get_state());
  Json report = build_report(get_state(), read_command_line(), seconds);
  report["standalone"] = is_standalone_;
  report["timeline"] = build_timeline(get_state(), seconds);
  for (const auto& [key, description] : reason_texts) report["reasons"][key] = description;
  return format_json(report);
}

void JobContext::write_files() noexcept try {
  if (report_file_)
    report_file_->write_report(
        build_report(get_state(), read_command_line(), get_job_seconds(get_state())));
  if (trace_file_) trace_file_->write(format_trace(*get_trace()));
} catch (const std::exception& error) {
  log_message(error.what());
}

}  // namespace offramp::api
