// Selects the devices on which parameterized tests run.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/text.hpp"
#include "device/device_name.hpp"
#include "job/settings.hpp"

namespace offramp {

/// Returns the devices in OFFRAMP_TEST_DEVICES, or else the CPU worker and any default GPU.
inline std::vector<DeviceName> get_test_devices() {
  const std::string list = get_environment_value("OFFRAMP_TEST_DEVICES");
  return parse_device_list(list.empty() ? "cpu," + find_default_device().to_string() : list);
}

inline std::string get_test_name(DeviceName device) {
  std::string name = device.to_string();
  std::erase(name, ':');
  return name;
}

}  // namespace offramp
