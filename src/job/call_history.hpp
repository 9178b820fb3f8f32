// When a job's most recent calls ran, in a ring of fixed size. Needs no libc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "calls/scalapack_table.hpp"
#include "job/profile.hpp"

namespace offramp {

inline constexpr std::size_t max_other_routines = 2048;

/// Times are nanoseconds of the monotonic clock. It has no lock, so an entry that is read while it
/// is reused may be inconsistent; the report's totals do not come from here.
struct CallHistory {
  static constexpr std::uint64_t min_call_nanoseconds = 20'000;

  /// A track's calls share an entry up to this length, so that short calls fill the ring slowly.
  static constexpr std::uint64_t max_merged_nanoseconds = 1'000'000;

  struct Entry {
    Counter start;
    Counter end;
    Counter nanoseconds;  ///< the sum over its calls
    std::atomic<std::uint32_t> calls;
    std::atomic<std::uint32_t> track;
  };

  /// `routine` is a counter index, or `counter_count` plus an index of the other routines.
  static constexpr std::uint32_t get_track(std::size_t routine, bool is_offloaded) {
    return (2 * routine) + (is_offloaded ? 1 : 0);
  }

  /// `nanoseconds` excludes nested calls that are recorded by themselves.
  void add(std::uint32_t track, std::uint64_t start, std::uint64_t end, std::uint64_t nanoseconds) {
    Entry* entry = &entries[last_entry_by_track[track]];
    if (entry->track != track || start < entry->start ||
        end - entry->start > max_merged_nanoseconds) {
      entry = &entries[last_entry_by_track[track] = entry_count++ % entries.size()];
      entry->calls = 0;
      entry->nanoseconds = 0;
      entry->start = start;
      entry->track = track;
    }
    store_maximum(entry->end, end);
    entry->nanoseconds += nanoseconds;
    ++entry->calls;
  }

  std::uint64_t job_start;
  Counter entry_count;  ///< including those that were overwritten
  std::array<std::atomic<std::uint32_t>, 2 * (counter_count + max_other_routines)>
      last_entry_by_track;
  std::array<Entry, 65'536> entries;
};

}  // namespace offramp
