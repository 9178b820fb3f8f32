// Accesses remote devices through this node's rank of `offramp serve`.
#pragma once

#include <string>
#include <vector>

#include "base/fixed_string.hpp"
#include "base/socket.hpp"
#include "device/device_name.hpp"

namespace offramp {

/// A device that a rank exports.
struct RemoteDeviceEntry {
  int rank = -1;
  FixedString<64> host;
  DeviceName device;
};

/// Opens remote device `ordinal` if a client socket is attached; otherwise lists the devices.
struct RelayRequest {
  int ordinal;
};

/// Returns the name of the relay's socket, which is unique per user and node.
std::string get_relay_socket_name();

/// Returns the devices by ordinal. Throws `unavailable`, with advice on starting a serving job.
std::vector<RemoteDeviceEntry> list_remote_devices();

/// Passes the server end of a client connection to the relay.
void connect_to_relay(int ordinal, const Socket& client);

/// Returns a hash of `seed` and of each entry's host and device.
std::uint64_t hash_remote_devices(const std::vector<RemoteDeviceEntry>& entries,
                                  std::uint64_t seed);

}  // namespace offramp
