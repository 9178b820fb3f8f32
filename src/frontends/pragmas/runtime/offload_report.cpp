#include "frontends/pragmas/runtime/offload_report.hpp"

#include <fmt/core.h>

#include <atomic>
#include <cstdio>

#include "base/text.hpp"
#include "frontends/pragmas/runtime/data_mapper.hpp"

namespace offramp::pragmas {
namespace {

int get_environment_level() {
  const std::string text = normalize_text(get_environment_value("OFFLOAD_REPORT"));
  return text.empty() ? 0 : parse_integer("OFFLOAD_REPORT", text, 0);
}

/// Read on first use, where an invalid value can be reported.
std::atomic<int>& get_report_level() {
  static std::atomic<int> level = get_environment_level();
  return level;
}

constinit std::atomic<long> next_tag = 0;

}  // namespace

void set_report_level(int level) {
  get_report_level() = level == 0 ? 0 : std::max(level, get_environment_level());
}

OffloadReport::OffloadReport(const offramp_pragma& pragma, int device_number)
    : status{OFFLOAD_SUCCESS, device_number, 0, 0} {
  const int level = get_report_level().load(std::memory_order_relaxed);
  for (const offramp_item& item : get_items(pragma)) {
    const std::size_t bytes = count_bytes(item);
    if (has_trait(item, OFFRAMP_COPY_IN)) status.data_sent += bytes;
    if (has_trait(item, OFFRAMP_COPY_OUT)) status.data_received += bytes;
    if (level < 3) continue;
    constexpr std::array directions{"NOCOPY", "IN", "OUT", "INOUT"};
    details_ += format_line(
        "Var", fmt::format("{} {} {} (bytes)", item.name,
                           directions[item.traits & (OFFRAMP_COPY_IN | OFFRAMP_COPY_OUT)], bytes));
  }
  if (level < 1) return;
  heading_ = format_line("File", pragma.file) + format_line("Line", std::to_string(pragma.line)) +
             format_line("Tag", fmt::format("Tag {}", next_tag++));
  if (level >= 2) {
    details_.insert(
        0, format_line("CPU->MIC Data", fmt::format("{} (bytes)", status.data_sent)) +
               format_line("MIC->CPU Data", fmt::format("{} (bytes)", status.data_received)));
  }
  start_ = std::chrono::steady_clock::now();
}

void OffloadReport::print(double device_seconds) const {
  const std::chrono::duration<double> host_time = std::chrono::steady_clock::now() - start_;
  const std::string text =
      heading_ + format_line("CPU Time", fmt::format("{:.6f} (seconds)", host_time.count())) +
      format_line("MIC Time", fmt::format("{:.6f} (seconds)", device_seconds)) + details_;
  std::fputs(text.c_str(), stdout);
}

std::string OffloadReport::format_line(std::string_view label, const std::string& text) const {
  return fmt::format("[Offload] [MIC {}] {:<16} {}\n", status.device_number,
                     fmt::format("[{}]", label), text);
}

}  // namespace offramp::pragmas
