// Opens a device whose server is a child process, for Offramp's commands and tests.
#pragma once

#include <sys/types.h>

#include <memory>

#include "device/device.hpp"
#include "device/device_name.hpp"

namespace offramp {

/// The server exits when the device is destroyed. Throws `unavailable` if `name` does not exist.
std::unique_ptr<Device> open_local_device(DeviceName name, pid_t* server_pid = nullptr);

}  // namespace offramp
