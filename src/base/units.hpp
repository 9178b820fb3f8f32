// Size and time units, with arithmetic and timing helpers.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace offramp {

inline constexpr std::uint64_t KiB = 1024;
inline constexpr std::uint64_t MiB = 1024 * KiB;
inline constexpr std::uint64_t GiB = 1024 * MiB;
inline constexpr std::uint64_t page_bytes = 4 * KiB;
inline constexpr std::uint64_t unlimited = ~std::uint64_t{0};

template <class Integer>
constexpr Integer divide_up(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

constexpr std::uint64_t subtract_saturating(std::uint64_t value, std::uint64_t amount) {
  return value > amount ? value - amount : 0;
}

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

/// Never expires in practice, and does not overflow when added to a time point.
inline constexpr Duration infinite_timeout = std::chrono::hours{24 * 365 * 100};

class Stopwatch {
 public:
  double get_seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  Clock::time_point start_ = Clock::now();
};

template <class Work>
double measure_seconds(const Work& work) {
  const Stopwatch stopwatch;
  work();
  return stopwatch.get_seconds();
}

/// Returns the minimum time of three runs, or of fewer once they reach `max_total_seconds`.
template <class Work>
double measure_min_seconds(const Work& work, double max_total_seconds = 0.3) {
  double min_seconds = measure_seconds(work);
  for (int run = 1; run < 3 && min_seconds * run < max_total_seconds; ++run) {
    min_seconds = std::min(min_seconds, measure_seconds(work));
  }
  return min_seconds;
}

}  // namespace offramp
