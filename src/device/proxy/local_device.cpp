#include "device/proxy/local_device.hpp"

#include "device/proxy/proxy_device.hpp"
#include "device/proxy/relay.hpp"
#include "device/proxy/server_process.hpp"

namespace offramp {

std::unique_ptr<Device> open_local_device(DeviceName name, pid_t* server_pid) {
  return open_proxy_device([&] {
    auto [local, peer] = Socket::create_pair();
    if (name.get_backend().is_remote) {
      connect_to_relay(name.ordinal, peer);
      return Connection{std::move(local)};
    }
    auto server = std::make_shared<ServerProcess>(name, CpuAllocation::get_for_this_process());
    server->add_client(peer);
    if (server_pid != nullptr) *server_pid = server->get_pid();
    return Connection{std::move(local), std::move(server)};
  });
}

}  // namespace offramp
