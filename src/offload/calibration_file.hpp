// Stores calibrations in $XDG_CACHE_HOME/offramp or ~/.cache/offramp, in one file per CPU model.
#pragma once

#include "device/device_name.hpp"
#include "device/host_library.hpp"
#include "offload/calibration_set.hpp"

namespace offramp {

/// Leaves `calibrations` unchanged if there is no file, and logs a warning if it is corrupt.
void load_calibrations(CalibrationSet& calibrations);

/// Replaces the file atomically. Throws `system`.
void store_calibrations(const CalibrationSet& calibrations);

std::uint64_t get_calibration_key(const HostLibrary& library);

/// `server_settings` is what `hash_server_settings` returned in the process that starts servers.
std::uint64_t get_calibration_key(DeviceName device, std::uint64_t server_settings);

/// Hashes the variables that select a server's libraries.
std::uint64_t hash_server_settings();

}  // namespace offramp
