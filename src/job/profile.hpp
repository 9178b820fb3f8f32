// Timing counters of a job, in a size independent of the number of calls. Needs no libc.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace offramp {

using Counter = std::atomic<std::uint64_t>;

/// Zero counts as no value.
inline void store_minimum(Counter& counter, std::uint64_t value) {
  for (std::uint64_t current = 0;
       (current == 0 || value < current) && !counter.compare_exchange_weak(current, value);) {
  }
}

inline void store_maximum(Counter& counter, std::uint64_t value) {
  for (std::uint64_t current = counter;
       current < value && !counter.compare_exchange_weak(current, value);) {
  }
}

/// The longest chain of non-overlapping calls of any threads, which is their wall time.
struct CallChain {
  Counter nanoseconds;

  /// `length_at_start` is `nanoseconds` as it was when the call started.
  void extend(std::uint64_t length_at_start, std::uint64_t call_nanoseconds) {
    store_maximum(nanoseconds, length_at_start + call_nanoseconds);
  }
};

struct SizeCounters {
  Counter calls;
  Counter offloaded;
  Counter host_nanoseconds;
  Counter offloaded_nanoseconds;
};

/// A call's work is the product of its three sizes, or for an FFT its points.
struct RoutineProfile {
  std::array<SizeCounters, 64> by_work;  ///< index i counts work in [2^i, 2^(i+1))
  Counter considered_work;               ///< minimum work that placement evaluates
  Counter break_even_work;               ///< minimum work with an estimated speedup, or 0

  SizeCounters& count_call(std::uint64_t work) {
    SizeCounters& counters = by_work[std::bit_width(work | 1) - 1];
    ++counters.calls;
    return counters;
  }
};

/// What a GPU could gain, in a job that runs all calls on the host.
struct OffloadPotential {
  /// Transfer rate from pinned memory over PCIe 5 x16.
  static constexpr std::uint64_t link_bytes_per_nanosecond = 50;

  // Of the calls that placement considers:
  Counter calls;
  Counter ended_calls;
  Counter bytes;
  Counter nanoseconds;       ///< of all threads
  Counter link_nanoseconds;  ///< sum over calls of min(transfer time, call time)
  CallChain considered_chain;

  // Of the calls that it would offload:
  Counter offloaded_calls;
  CallChain offloaded_chain;
  Counter gpu_nanoseconds;
  Counter startup_nanoseconds;

  Counter load_time;           ///< of the first library, on the monotonic clock
  CallChain prediction_chain;  ///< the time that Offramp took for these estimates
};

}  // namespace offramp
