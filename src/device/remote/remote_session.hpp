// Serves a device of this node to a client on another node.
#pragma once

#include "device/remote/peers.hpp"

namespace offramp::remote {

/// Returns when the client disconnects. A server process isolates the job from the device's crash.
void serve_remote_client(const Channel& channel, DeviceName name);

}  // namespace offramp::remote
