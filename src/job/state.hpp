// The memory that `offramp run` shares with every process of its job. Needs no libc.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "base/fixed_string.hpp"
#include "calls/routine.hpp"
#include "calls/skip_reason.hpp"
#include "device/device.hpp"
#include "job/call_history.hpp"
#include "job/profile.hpp"
#include "job/settings.hpp"
#include "offload/calibration_set.hpp"
#include "runtime/device_counters.hpp"

namespace offramp {

/// How a call ended: the value of a `SkipReason`, or one of these.
enum class Outcome : std::uint8_t {
  offload_never = reason_count,  ///< a GPU would have run it
  fallback,
  offloaded,
};

constexpr Outcome to_outcome(SkipReason reason) { return static_cast<Outcome>(reason); }

struct RoutineCounters {
  Counter offloaded;   ///< ran on a device
  Counter recomputed;  ///< offloaded calls with tiles rerun on the host for their exception flags
  Counter shared;      ///< offloaded calls whose result another rank computed
  Counter fallbacks;   ///< a device failed, and the host finished
  Counter offloaded_nanoseconds;
  Counter estimated;  ///< offloaded calls whose time on the host has an estimate
  std::atomic<std::int64_t> saved_nanoseconds;
  std::array<Counter, reason_count> skipped;
  /// By `Outcome`. A nested call's time belongs to the enclosing call, unless it is offloaded.
  std::array<Counter, std::to_underlying(Outcome::offloaded) + 1> nanoseconds;

  void record_skip_reason(SkipReason reason) { ++skipped[static_cast<std::size_t>(reason)]; }
};

/// A routine that cannot be offloaded.
struct OtherRoutine {
  Counter key;  ///< 0 while the row is free
  FixedString<24> name;
  Counter nanoseconds;
};

/// Calls seen, by counter index.
struct alignas(64) CallCounts : std::array<Counter, counter_count> {};

/// A small set of names that any process can add to.
class NameList {
 public:
  using Name = FixedString<256>;

  void add(std::string_view name) {
    const Name entry{name};
    for (const Name& existing : get_names()) {
      if (existing.view() == entry.view()) return;
    }
    if (const std::size_t index = size_++; index < names_.size()) names_[index] = entry;
  }

  std::span<const Name> get_names() const {
    return {names_.data(), std::min<std::size_t>(size_, names_.size())};
  }

 private:
  Counter size_;
  std::array<Name, 16> names_;
};

inline constexpr std::array<std::string_view, 3> library_group_names{"BLAS", "LAPACK", "FFTW"};

constexpr std::size_t get_library_group(Routine routine) {
  return (routine.is_blas() ? 0 : 1) + (routine == fft_routine ? 1 : 0);
}

/// The loader module's observations of OpenMP target and OpenACC regions.
struct RegionState {
  NameList libraries;           ///< that contain regions
  NameList runtimes;            ///< each loaded libgomp
  Counter plugin_search_count;  ///< libgomp searches for plugins at the first region
  Counter gpu_plugins;
  Counter obstacle_count;
  FixedString<1024> first_obstacle;  ///< why a process did not use the CPU worker
};

/// Zero-initialized. Only the pages that are touched consume memory.
struct JobState {
  /// Each thread has its own row, so that counting needs no locked instruction. Excess threads
  /// share the first row.
  static constexpr std::size_t max_row_count = 4096;

  JobSettings settings;
  CalibrationSet calibrations;                                 ///< read once, when the job starts
  std::array<NameList, library_group_names.size()> libraries;  ///< whose routines are intercepted
  NameList locked_libraries;  ///< whose symbols could not be rewritten
  RegionState regions;
  Counter processes;
  Counter stopped_by_no_fallback;
  Counter stopped_without_engine;  ///< likewise, by the loader module, which cannot print
  /// An MPI launcher inside the job has started all of its ranks on this node. A rank without an
  /// engine cannot find that out itself.
  std::atomic<bool> has_launched_all_ranks;
  std::array<RoutineCounters, counter_count> routines;
  std::array<RoutineProfile, counter_count> profiles;
  std::array<OtherRoutine, max_other_routines> other_routines;
  CallChain library_chain;
  Counter running_calls;
  DeviceInfo predicted_gpu;  ///< under --offload never
  OffloadPotential potential;
  std::array<DeviceCounters, 4 * max_devices> device_counters;
  Counter used_row_count;
  std::array<CallCounts, max_row_count> counts;
  CallHistory history;

  /// `hash` is that of `name`. Excess routines share the last row.
  OtherRoutine& get_other_routine(std::string_view name, std::uint32_t hash) {
    const std::uint64_t key = (std::uint64_t{hash} << 8) | name.size();
    for (OtherRoutine& row : other_routines) {
      std::uint64_t owner = 0;
      if (row.key.compare_exchange_strong(owner, key)) row.name = name;
      if (owner == 0 || owner == key) return row;
    }
    return other_routines.back();
  }

  /// A program may open devices outside the job's list. Excess devices share the last row.
  DeviceCounters& get_device_counters(DeviceName name) {
    for (DeviceCounters& row : device_counters) {
      std::uint64_t owner = 0;
      if (row.device_code.compare_exchange_strong(owner, name.get_code()) ||
          owner == name.get_code())
        return row;
    }
    return device_counters.back();
  }
};

}  // namespace offramp
