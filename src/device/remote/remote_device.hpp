// Another rank's device, as the relay serves it to this node's programs.
#pragma once

#include "device/remote/peers.hpp"

namespace offramp::remote {

/// Its host buffers are on this node, and a copy transfers their contents over the network.
std::unique_ptr<Device> open_remote_device(Peers& peers, const RemoteDeviceEntry& entry);

}  // namespace offramp::remote
