#include "tools/cli/device_choice.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/proxy/relay.hpp"
#include "job/settings.hpp"
#include "offload/calibration_file.hpp"

namespace offramp {

DeviceChoice choose_devices(const std::string& list) {
  DeviceChoice choice{parse_device_list(list), hash_server_settings()};
  std::vector<DeviceName>& devices = choice.devices;
  if (devices.empty()) devices.push_back(find_default_device());
  const auto remote =
      std::ranges::find_if(devices, [](DeviceName name) { return name.get_backend().is_remote; });
  if (remote == devices.end()) return choice;
  const DeviceName first_remote = *remote;
  try {
    const std::vector<RemoteDeviceEntry> remote_devices = list_remote_devices();
    choice.server_settings_hash = hash_remote_devices(remote_devices, choice.server_settings_hash);
    if (!std::ranges::contains(split_list(list), "remote")) return choice;
    for (int ordinal = 0; ordinal < std::ssize(remote_devices) && devices.size() < max_devices;
         ++ordinal) {
      const DeviceName name = first_remote.with_ordinal(ordinal);
      if (!std::ranges::contains(devices, name)) devices.push_back(name);
    }
  } catch (const Error& error) {
    choice.remote_error = error.what();
  }
  return choice;
}

}  // namespace offramp
