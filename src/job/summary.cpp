#include "job/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "job/executable.hpp"
#include "job/reason_texts.hpp"

namespace offramp {
namespace {

template <class Value>
Value sum_column(const Json& rows, const char* key) {
  Value sum{};
  for (const Json& row : rows) sum += row.at(key).get<Value>();
  return sum;
}

std::string explain_no_calls(const Json& report, const std::string& program) {
  if (const Json& libraries = report.at("libraries"); !libraries.empty()) {
    return fmt::format("{} was loaded, but no offloadable routine was called",
                       libraries.front().get<std::string>());
  }
  if (!report.at("locked_libraries").empty()) return "its library could not be intercepted";
  return find_interception_obstacle(program).value_or(
      "no shared BLAS library was loaded; if the program uses one, it is statically linked in");
}

/// Workspace queries are no calls for the summary.
std::uint64_t count_real_calls(const Json& routine) {
  return routine.at("calls").get<std::uint64_t>() -
         routine.at("stayed").value("workspace_query", std::uint64_t{0});
}

/// A part of the run, in thread time.
struct TimeRow {
  double seconds = 0;
  std::string text;
};

/// Returns the texts of the first few `rows`, by descending time.
std::string list_longest(std::vector<TimeRow> rows) {
  constexpr std::size_t max_count = 4;
  std::ranges::stable_sort(rows, std::greater{}, &TimeRow::seconds);
  return join_text(rows | std::views::take(max_count) | std::views::transform(&TimeRow::text),
                   ", ") +
         (rows.size() > max_count ? ", ..." : "");
}

void add_offloaded_rows(const Json& routines, std::vector<TimeRow>& rows) {
  for (const Json& routine : routines) {
    if (routine.at("offloaded") == 0) continue;
    double seconds = routine.at("seconds");
    for (const Json& host_seconds : routine.at("stayed_seconds"))
      seconds -= host_seconds.get<double>();
    rows.emplace_back(
        std::max(seconds, 0.0),
        fmt::format("{}: {} of {} offloaded", routine.at("name").get<std::string>(),
                    routine.at("offloaded").get<std::uint64_t>(), count_real_calls(routine)));
  }
}

void add_reason_rows(const Json& routines, std::vector<TimeRow>& rows) {
  for (const auto& [key, description] : reason_texts) {
    TimeRow row;
    std::uint64_t total_count = 0;
    std::vector<TimeRow> by_routine;
    for (const Json& routine : routines) {
      const auto count =
          (key == "fallbacks" ? routine : routine.at("stayed")).value(key, std::uint64_t{0});
      if (count == 0 || key == "workspace_query") continue;
      by_routine.emplace_back(routine.at("stayed_seconds").value(key, 0.0), routine.at("name"));
      row.seconds += by_routine.back().seconds;
      total_count += count;
    }
    if (total_count == 0) continue;
    row.text = fmt::format("{} ran on the host: {} ({})", total_count, description,
                           list_longest(std::move(by_routine)));
    rows.push_back(std::move(row));
  }
}

/// Under --offload never all calls have one reason, so each routine has its own row. Routines that
/// take less than `min_seconds` share one.
void add_named_rows(const Json& routines, std::string_view remark, double min_seconds,
                    std::vector<TimeRow>& rows) {
  std::vector<TimeRow> minor_rows;
  double minor_seconds = 0;
  for (const Json& routine : routines) {
    const TimeRow row{routine.at("seconds"), routine.at("name")};
    if (row.seconds >= min_seconds) {
      rows.emplace_back(row.seconds, fmt::format("{}: {}", row.text, remark));
    } else if (row.seconds > 0) {
      minor_seconds += minor_rows.emplace_back(row).seconds;
    }
  }
  if (!minor_rows.empty())
    rows.emplace_back(minor_seconds, fmt::format("{}: {}", list_longest(minor_rows), remark));
}

void add_time_lines(const Json& report, std::vector<std::string>& lines) {
  const Json& routines = report.at("routines");
  const Json& time = report.at("time");
  const double run_seconds = report.at("seconds");
  const double thread_seconds = time.at("thread_seconds");
  const double overlap =
      thread_seconds > 0 ? thread_seconds / time.at("library_seconds").get<double>() : 1;
  const double min_seconds = 0.02 * run_seconds * overlap;
  std::vector<TimeRow> rows{
      {overlap * time.at("outside_seconds").get<double>(), "outside BLAS, LAPACK and FFTW"}};
  add_offloaded_rows(routines, rows);
  if (report.at("potential").is_null()) {
    add_reason_rows(routines, rows);
  } else {
    add_named_rows(routines, "on the host, by --offload never", min_seconds, rows);
  }
  add_named_rows(report.at("other_routines"), "not offloadable", min_seconds, rows);
  std::ranges::stable_sort(rows, std::greater{}, &TimeRow::seconds);
  for (const auto& [seconds, text] : rows) {
    lines.push_back(fmt::format("{:5.1f}% {:>9}  {}", 100 * seconds / overlap / run_seconds,
                                seconds > 0 ? format_seconds(seconds / overlap) : "-", text));
  }
  if (overlap > 1.5) {
    lines.push_back(fmt::format("  calls overlapped, and took {} over all threads and processes",
                                format_seconds(thread_seconds)));
  }
  if (const std::uint64_t count = time.at("unfinished")) {
    lines.push_back(fmt::format("  {} call{} did not return; that time counts as outside", count,
                                count == 1 ? "" : "s"));
  }
  if (const auto count = sum_column<std::uint64_t>(routines, "shared"))
    lines.push_back(fmt::format("  {} took the result of another rank with equal input", count));
  if (const auto count = sum_column<std::uint64_t>(routines, "recomputed")) {
    lines.push_back(fmt::format(
        "  {} gave Inf or NaN, and the host ran them again for its exception flags", count));
  }
}

std::string format_saving(const Json& routines) {
  const auto lacks_estimate = [](const Json& row) {
    return row.at("estimated_saving_seconds").is_null();
  };
  if (std::ranges::any_of(routines, lacks_estimate)) return "no estimate of the saving";
  const auto saving = sum_column<double>(routines, "estimated_saving_seconds");
  return fmt::format("estimated {} {}", saving < 0 ? "loss" : "saving",
                     format_seconds(std::abs(saving)));
}

void add_potential_lines(const Json& potential, std::vector<std::string>& lines) {
  const auto get_number = [&](const char* key) { return potential.at(key).get<double>(); };
  const std::string gpu = potential.at("gpu");
  if (const std::uint64_t count = potential.at("offloaded_calls")) {
    lines.push_back(
        fmt::format("predicted speedup on a GPU ({}): {:.2f}x; {:.2f}x if it took no time", gpu,
                    get_number("predicted_speedup"), get_number("amdahl_limit")));
    lines.push_back(fmt::format(
        "  it would get {} call{}, {:.1f}% of the library time: {} in place of {}, and {} to start",
        count, count == 1 ? "" : "s", 100 * get_number("library_share"),
        format_seconds(get_number("gpu_seconds")), format_seconds(get_number("offloaded_seconds")),
        format_seconds(get_number("startup_seconds"))));
  } else {
    lines.push_back(
        fmt::format("no call would be offloaded, so a GPU ({}) would give no speedup", gpu));
  }
  std::vector<TimeRow> rows;
  for (const auto& [key, description] : reason_texts) {
    if (const double seconds = potential.at("stayed_seconds").value(key, 0.0);
        seconds > 0 && key != "workspace_query")
      rows.emplace_back(seconds, std::string{description});
  }
  std::ranges::stable_sort(rows, std::greater{}, &TimeRow::seconds);
  for (const auto& [seconds, text] : rows)
    lines.push_back(fmt::format("  {} would run on the host: {}", format_seconds(seconds), text));
}

}  // namespace

std::vector<std::string> format_summary(const Json& report, const std::string& program) {
  std::vector<std::string> lines;
  const Json& routines = report.at("routines");
  std::uint64_t calls = 0;
  for (const Json& routine : routines) calls += count_real_calls(routine);
  const bool has_calls = calls > 0 || !report.at("other_routines").empty();
  const auto offloaded = sum_column<std::uint64_t>(routines, "offloaded");
  const auto kernels = sum_column<std::uint64_t>(report.at("devices"), "kernels");
  if (!has_calls && kernels > 0) {
    lines.push_back(fmt::format("{} kernel{} in {}", kernels, kernels == 1 ? "" : "s",
                                format_seconds(report.at("seconds"))));
  } else if (!has_calls && !report.at("regions").at("libraries").empty()) {
    lines.emplace_back("no BLAS call was seen, and no region ran on a CPU worker");
  } else if (!has_calls) {
    lines.push_back("no BLAS call was seen: " + explain_no_calls(report, program));
  } else if (calls == 0) {
    lines.push_back("no offloadable routine was called in " + format_seconds(report.at("seconds")));
  } else {
    lines.push_back(fmt::format("{} call{} seen in {}, {} offloaded", calls, calls == 1 ? "" : "s",
                                format_seconds(report.at("seconds")), offloaded));
  }
  if (offloaded > 0) {
    lines.back() += fmt::format(", taking {}; {}",
                                format_seconds(sum_column<double>(routines, "offloaded_seconds")),
                                format_saving(routines));
  }
  if (has_calls) add_time_lines(report, lines);
  for (const Json& device : report.at("devices")) {
    if (device.at("kernels") == 0) continue;
    lines.push_back(
        fmt::format("  {:<8} {} sent, {} received, at most {} allocated",
                    device.at("name").get<std::string>(), format_bytes(device.at("bytes_to")),
                    format_bytes(device.at("bytes_from")), format_bytes(device.at("peak_bytes"))));
    const std::uint64_t tracked_bytes = device.at("bytes_reused").at("write_tracking");
    const std::uint64_t hashed_bytes = device.at("bytes_reused").at("hash");
    if (tracked_bytes + hashed_bytes == 0) continue;
    lines.push_back(
        fmt::format("  {:<8} {} reused there: {} proved unchanged by write tracking, {} by hash",
                    "", format_bytes(tracked_bytes + hashed_bytes), format_bytes(tracked_bytes),
                    format_bytes(hashed_bytes)));
  }
  if (const Json& potential = report.at("potential"); has_calls && !potential.is_null()) {
    add_potential_lines(potential, lines);
  }
  if (const Json& cause = report.at("regions").at("stayed"); !cause.is_null()) {
    lines.push_back("OpenMP target and OpenACC regions ran on the host: " +
                    cause.get<std::string>());
  }
  for (const Json& library : report.at("locked_libraries")) {
    lines.push_back(describe_locked_library(library.get<std::string>()));
  }
  if (const Json& rank = report.at("rank"); !rank.is_null()) {
    for (std::string& line : lines) line = fmt::format("rank {}: {}", rank.get<int>(), line);
  }
  return lines;
}

}  // namespace offramp
