// Measures what `offramp calibrate` stores, and formats it as a built-in table.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "calls/math_library.hpp"
#include "device/device_name.hpp"
#include "offload/calibration_set.hpp"
#include "offload/performance_profile.hpp"

namespace offramp {

struct Measurement {
  std::string description;
  HardwareRates hardware;
  Calibration calibration;  ///< without a key
};

// Sizes whose calls would take over `max_seconds` get the built-in efficiency, scaled as at the
// last size that was measured.

Measurement measure_host(const MathLibrary& library, double max_seconds);

Measurement measure_device(const Backend& backend,
                           const std::function<std::unique_ptr<Device>()>& open_device,
                           double max_seconds);

/// Returns the rows of an `EfficiencyTable` as C++.
std::string format_table(const EfficiencyTable& table);

}  // namespace offramp
