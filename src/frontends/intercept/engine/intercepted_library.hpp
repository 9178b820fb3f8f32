// The library whose call was intercepted.
#pragma once

#include <atomic>
#include <expected>
#include <span>

#include "calls/math_call.hpp"
#include "calls/math_library.hpp"
#include "device/host_library.hpp"
#include "frontends/intercept/hook.hpp"

namespace offramp {

/// One library in one mangling. It holds no lock and is never freed, so it survives a fork.
struct InterceptedLibrary {
  /// Implements `EngineInterface::add_library`: sets each of the library's hooks' `engine_data`.
  static void add_library(const link_map& library, std::span<Hook> all_hooks, JobState& job);

  static const InterceptedLibrary& get_for_call(const Interception& interception) {
    return *static_cast<InterceptedLibrary*>(interception.hook.engine_data.load());
  }

  bool is_optimized() const { return host.get_kind() != HostLibrary::Kind::reference; }

  /// Returns the minimum work at which placement considers a call of `routine`.
  std::uint64_t get_min_work(Routine routine, const JobSettings& settings) const;

  /// The first call also probes the width of integers: the library cannot run while it loads.
  std::expected<MathCall, SkipReason> decode(const Interception& interception) const;

  HostLibrary host;
  MathLibrary routines;  ///< for a LAPACK, includes level 3 of the BLAS that it links to
  mutable std::atomic<int> integer_bits = 0;
  mutable std::atomic<std::uint64_t> calibration_key = 0;
  mutable std::array<std::atomic<bool>, routine_count> has_break_even{};
  InterceptedLibrary* previous = nullptr;  ///< keeps all reachable, for the program's leak checker
};

}  // namespace offramp
