// Parses and formats device names such as cuda:1.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "device/backend.hpp"

namespace offramp {

/// Maximum number of devices in one job.
inline constexpr std::size_t max_devices = 16;

struct DeviceName {
  std::uint8_t backend_index = 0;  ///< in `get_backends`
  int ordinal = 0;

  /// Parses "cuda:1"; "cuda" means cuda:0. Throws `bad_argument`, listing the valid backends.
  static DeviceName parse(std::string_view text);

  /// Returns a nonzero encoding, which `from_code` decodes.
  std::uint64_t get_code() const { return 1 + backend_index + (ordinal * 256ULL); }
  static DeviceName from_code(std::uint64_t code) {
    return {static_cast<std::uint8_t>((code - 1) % 256), static_cast<int>(code / 256)};
  }

  const Backend& get_backend() const { return get_backends()[backend_index]; }
  DeviceName with_ordinal(int new_ordinal) const { return {backend_index, new_ordinal}; }
  std::string to_string() const;
  bool operator==(const DeviceName&) const = default;
};

/// Parses "cpu:0, cuda:1", and drops duplicates.
std::vector<DeviceName> parse_device_list(std::string_view list);

/// Returns device 0 of the first backend that is present. Loads no driver.
DeviceName find_default_device();

}  // namespace offramp
