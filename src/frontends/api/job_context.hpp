// The job that this process belongs to: that of `offramp run`, or a standalone one.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/cpu_allocation.hpp"
#include "base/shared_memory.hpp"
#include "job/report_file.hpp"
#include "job/state.hpp"
#include "runtime/trace.hpp"

namespace offramp::api {

class JobContext {
 public:
  /// A standalone process reads the options of `offramp run` from their environment variables. A
  /// forked child leaves the report and trace files to its parent.
  explicit JobContext(bool is_forked_child);

  JobState& get_state() const { return state_->as<JobState>(); }
  Trace* get_trace() const { return trace_ ? &trace_->as<Trace>() : nullptr; }
  const CpuAllocation& get_cores() const { return cores_; }

  /// Parses a user's device name. Without a name or a GPU ordinal, ranks spread over devices.
  DeviceName resolve_device_name(std::string_view name) const;

  /// Adds the keys that a display needs, such as the timeline.
  std::string format_report() const;
  void write_files() noexcept;

 private:
  void start_standalone_job(bool writes_files);

  MpiRankInfo rank_info_ = MpiRankInfo::get_for_this_process();
  CpuAllocation cores_ = CpuAllocation::get_for_this_process().get_for_rank(rank_info_);
  std::unique_ptr<SharedMemory> state_;
  std::unique_ptr<SharedMemory> trace_;
  bool is_standalone_ = false;
  std::optional<ReportFile> report_file_;
  std::optional<ReportFile> trace_file_;
};

}  // namespace offramp::api
