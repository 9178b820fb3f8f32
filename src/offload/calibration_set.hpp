// The rates that `offramp calibrate` has measured. Plain data that needs no libc.
#pragma once

#include <algorithm>
#include <array>

#include "device/backend.hpp"

namespace offramp {

/// Of one device or host library.
struct Calibration {
  std::uint64_t key = 0;  ///< from `get_calibration_key`; never 0
  EfficiencyTable efficiencies;
  Latencies latencies;
  double transfer_rate = 0;
};

/// Zero bytes are the empty set.
struct CalibrationSet {
  std::array<Calibration, 16> entries;  ///< the newest first

  bool empty() const { return entries.front().key == 0; }

  const Calibration* find(std::uint64_t key) const {
    const auto* entry = std::ranges::find(entries, key, &Calibration::key);
    return entry != entries.end() ? entry : nullptr;
  }

  /// Replaces the entry with the same key, or else the oldest.
  void add(const Calibration& calibration) {
    auto* replaced =
        std::ranges::find(entries.begin(), entries.end() - 1, calibration.key, &Calibration::key);
    std::shift_right(entries.begin(), replaced + 1, 1);
    entries.front() = calibration;
  }
};

}  // namespace offramp
