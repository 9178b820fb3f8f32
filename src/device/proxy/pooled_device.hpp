// A GPU's memory pool in its server, from which all clients allocate.
#pragma once

#include "device/device.hpp"

namespace offramp::proxy {

/// Returns `device` with a pool in front of its own memory. A buffer that one client releases goes
/// to the next that asks for its size, so ranks that queue for memory neither allocate nor free:
/// freeing waits for every rank's kernels.
std::unique_ptr<Device> add_memory_pool(std::unique_ptr<Device> device);

}  // namespace offramp::proxy
