// Records an offload's transfer sizes and duration, for its status and for OFFLOAD_REPORT.
#pragma once

#include <offramp/detail/pragma.h>

#include <chrono>
#include <string>

namespace offramp::pragmas {

/// Level 0 disables the report. Any other level is raised to that of OFFLOAD_REPORT.
void set_report_level(int level);

class OffloadReport {
 public:
  OffloadReport(const offramp_pragma& pragma, int device_number);

  bool is_enabled() const { return !heading_.empty(); }
  void print(double device_seconds) const;

  _Offload_status status;

 private:
  std::string format_line(std::string_view label, const std::string& text) const;

  std::string heading_;
  std::string details_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace offramp::pragmas
