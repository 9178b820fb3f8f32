#include "job/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "base/units.hpp"
#include "calls/symbol_mangling.hpp"

namespace offramp {
namespace {

/// In seconds since the job started.
struct CallSpan {
  double start;
  double end;
  std::uint64_t calls;
  double seconds;
};

std::uint64_t read_monotonic_nanoseconds() {
  return Duration{Clock::now().time_since_epoch()}.count();
}

// A merged span is at most 1/200 of its age. Any interval that ends at `now`, such as a notebook's
// last cell, then has that resolution, and the span count grows only with the logarithm of `now`.
std::vector<CallSpan> merge_spans(std::vector<CallSpan> spans, double now) {
  constexpr double resolution = 200;
  std::ranges::sort(spans, {}, &CallSpan::start);
  std::vector<CallSpan> merged;
  for (const CallSpan& span : spans) {
    if (merged.empty() ||
        (span.start >= merged.back().end &&
         span.end - merged.back().start > (now - merged.back().start) / resolution)) {
      merged.push_back(span);
      continue;
    }
    CallSpan& last = merged.back();
    last = {last.start, std::max(last.end, span.end), last.calls + span.calls,
            last.seconds + span.seconds};
  }
  return merged;
}

std::string get_routine_name(const JobState& state, std::size_t routine) {
  if (routine < counter_count) return std::string{get_counter_name(routine).view()};
  return std::string{state.other_routines.at(routine - counter_count).name.view()};
}

double round_to_microseconds(double seconds) { return std::round(seconds * 1e6) / 1e6; }

}  // namespace

void start_job_clock(JobState& state) { state.history.job_start = read_monotonic_nanoseconds(); }

double get_job_seconds(const JobState& state) {
  return static_cast<double>(read_monotonic_nanoseconds() - state.history.job_start) * 1e-9;
}

Json build_timeline(const JobState& state, double seconds) {
  const CallHistory& history = state.history;
  const auto to_job_seconds = [&](std::uint64_t time) {
    return static_cast<double>(static_cast<std::int64_t>(time - history.job_start)) * 1e-9;
  };
  const std::uint64_t entry_count = history.entry_count;
  const std::size_t capacity = history.entries.size();
  std::map<std::uint32_t, std::vector<CallSpan>> spans_by_track;
  for (const auto& entry : std::span{history.entries}.first(std::min(entry_count, capacity))) {
    const CallSpan span{to_job_seconds(entry.start), to_job_seconds(entry.end), entry.calls,
                        static_cast<double>(entry.nanoseconds) * 1e-9};
    if (span.calls > 0 && span.start < span.end) spans_by_track[entry.track].push_back(span);
  }

  Json tracks = Json::array();
  for (auto& [track, spans] : spans_by_track) {
    Json rows = Json::array();
    for (const CallSpan& span : merge_spans(std::move(spans), seconds)) {
      rows.push_back({round_to_microseconds(span.start), round_to_microseconds(span.end),
                      span.calls, round_to_microseconds(span.seconds)});
    }
    tracks.push_back({{"name", get_routine_name(state, track / 2)},
                      {"offloaded", track == CallHistory::get_track(track / 2, true)},
                      {"spans", std::move(rows)}});
  }
  const double complete_from =
      entry_count > capacity ? to_job_seconds(history.entries[entry_count % capacity].end) : 0;
  return {{"origin", static_cast<double>(history.job_start) * 1e-9},
          {"complete_from", complete_from},
          {"tracks", std::move(tracks)}};
}

}  // namespace offramp
