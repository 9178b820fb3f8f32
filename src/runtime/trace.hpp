// The start and end times of all operations, in zero-initialized memory shared by the job.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "base/fixed_string.hpp"
#include "base/units.hpp"

namespace offramp {

struct Trace {
  struct Span {
    Clock::time_point start;
    Clock::time_point end;
    std::uint64_t device_code;  ///< encoded DeviceName
    std::uint64_t stream_id;
    std::uint64_t bytes;
    pid_t pid;
    FixedString<76> name;
  };

  struct Entry {
    Span span;
    std::atomic<bool> is_written;
  };

  /// Once `entries` is full, only increments `count`.
  void add(const Span& span) {
    const std::uint64_t index = count++;
    if (index >= entries.size()) return;
    entries[index].span = span;
    entries[index].is_written = true;
  }

  std::atomic<std::uint64_t> count;
  std::array<Entry, 250'000> entries;
};

}  // namespace offramp
