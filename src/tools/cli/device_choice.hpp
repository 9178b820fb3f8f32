// Resolves --device for every command that accepts it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device/device_name.hpp"

namespace offramp {

struct DeviceChoice {
  std::vector<DeviceName> devices;
  /// Part of the calibration key. Includes the identities of the remote devices.
  std::uint64_t server_settings_hash = 0;
  std::optional<std::string> remote_error{};
};

/// An empty `list` selects the best available device, and a bare "remote" all remote devices.
DeviceChoice choose_devices(const std::string& list);

}  // namespace offramp
