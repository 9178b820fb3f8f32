#include "device/proxy/relay.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "device/proxy/server_connection.hpp"

namespace offramp {
namespace {

Socket send_relay_request(RelayRequest request, int attachment) try {
  Socket relay = Socket::connect(get_relay_socket_name());
  relay.send(request, attachment);
  return relay;
} catch (const Error&) {
  fail(ErrorCode::unavailable,
       "no serving job has a rank on this node; start one that includes it, as in 'mpirun -H "
       "this-node,gpu-node offramp serve &'");
}

}  // namespace

std::string get_relay_socket_name() { return fmt::format("offramp-{}-relay", ::geteuid()); }

std::vector<RemoteDeviceEntry> list_remote_devices() {
  const Socket relay = send_relay_request({}, -1);
  std::vector<RemoteDeviceEntry> entries;
  while (relay.is_readable(proxy::get_hang_timeout())) {
    const auto entry = relay.receive<RemoteDeviceEntry>();
    if (!entry) return entries;
    entries.push_back(entry->message);
  }
  fail(ErrorCode::unavailable, "the serving job does not respond; restart it");
}

void connect_to_relay(int ordinal, const Socket& client) {
  send_relay_request({ordinal}, client.get_fd());
}

std::uint64_t hash_remote_devices(const std::vector<RemoteDeviceEntry>& entries,
                                  std::uint64_t seed) {
  std::string text = std::to_string(seed);
  for (const RemoteDeviceEntry& entry : entries)
    text += fmt::format(" {} {}", entry.host.view(), entry.device.to_string());
  return std::hash<std::string>{}(text);
}

}  // namespace offramp
