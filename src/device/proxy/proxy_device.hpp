// Forwards the device interface to a server process.
#pragma once

#include <functional>
#include <memory>

#include "device/device.hpp"
#include "device/proxy/server_connection.hpp"

namespace offramp {

/// `connect` runs on a thread with its own descriptor table, so it cannot use earlier descriptors.
std::unique_ptr<Device> open_proxy_device(const std::function<Connection()>& connect);

}  // namespace offramp
