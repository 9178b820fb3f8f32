#include "job/chrome_trace.hpp"

#include <fmt/core.h>

#include <set>

#include "job/report.hpp"

namespace offramp {

std::string format_trace(const Trace& trace) {
  const auto to_microseconds = [](Duration time) {
    return static_cast<double>(time.count()) / 1000;
  };
  const std::uint64_t kept_count = std::min<std::uint64_t>(trace.count, trace.entries.size());
  std::string events;  // serialized one by one: a JSON tree would take ten times the memory
  const auto add_event = [&](const Json& event) {
    events += events.empty() ? "\n" : ",\n";
    events += event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };

  std::set<std::pair<pid_t, std::uint64_t>> named_streams;
  for (const auto& [span, is_written] : std::span{trace.entries}.first(kept_count)) {
    if (!is_written) continue;
    const std::string device = DeviceName::from_code(span.device_code).to_string();
    if (named_streams.emplace(span.pid, span.stream_id).second) {
      add_event({{"ph", "M"},
                 {"name", "thread_name"},
                 {"pid", span.pid},
                 {"tid", span.stream_id},
                 {"args", {{"name", device + " stream"}}}});
    }
    add_event({{"ph", "X"},
               {"name", span.name.view()},
               {"cat", device},
               {"pid", span.pid},
               {"tid", span.stream_id},
               {"ts", to_microseconds(span.start.time_since_epoch())},
               {"dur", to_microseconds(span.end - span.start)},
               {"args", span.bytes > 0 ? Json{{"bytes", span.bytes}} : Json::object()}});
  }
  return fmt::format("{{\"dropped\": {}, \"traceEvents\": [{}\n]}}\n", trace.count - kept_count,
                     events);
}

}  // namespace offramp
