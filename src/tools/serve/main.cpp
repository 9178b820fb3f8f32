// offramp serve: each rank exports its node's devices, and relays for this user's local programs.
#include <sys/prctl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/text.hpp"
#include "base/thread.hpp"
#include "device/proxy/session.hpp"
#include "device/remote/remote_device.hpp"
#include "device/remote/remote_session.hpp"
#include "job/device_assigner.hpp"

namespace offramp::remote {
namespace {

struct Node {
  std::array<RemoteDeviceEntry, max_devices> exported_devices;
  bool has_relay;
};

/// Launchers bind a rank to one core, but this rank serves its whole node. Cgroups still apply.
void use_all_cores() {
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  ::sched_setaffinity(0, sizeof all, &all);
}

/// No process waits for a shared server, which exits when its last client disconnects.
void disable_zombies() {
  struct sigaction action{};
  action.sa_flags = SA_NOCLDWAIT;  // unlike SIG_IGN, servers do not inherit it
  ::sigaction(SIGCHLD, &action, nullptr);
}

std::vector<DeviceName> select_exported_devices(const std::string& device_list) {
  std::vector<DeviceName> names = parse_device_list(device_list);
  if (!names.empty()) return names;
  const DeviceName default_device = find_default_device();
  const std::size_t gpu_count = default_device.get_backend().is_surveyed
                                    ? std::min(DeviceAssigner{}.get_gpus().size(), max_devices)
                                    : 0;
  while (names.size() < gpu_count)
    names.push_back(default_device.with_ordinal(static_cast<int>(names.size())));
  return gpu_count > 0 ? names : std::vector{DeviceName{}};
}

Node describe_node(int rank, const std::vector<DeviceName>& devices, bool has_relay) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  Node node{.has_relay = has_relay};
  for (std::size_t i = 0; i < devices.size(); ++i)
    node.exported_devices[i] = {rank, {host.data()}, devices[i]};
  return node;
}

/// Of several ranks on a node, the first to bind the socket becomes the relay.
std::optional<Socket> try_listen_as_relay() try {
  return Socket::listen(get_relay_socket_name());
} catch (const Error&) {
  return std::nullopt;
}

void handle_request(const Socket& client, Peers& peers,
                    const std::vector<RemoteDeviceEntry>& exported_devices) try {
  auto request = client.receive<RelayRequest>();
  if (!request) return;
  if (!request->attachment) {
    for (const RemoteDeviceEntry& entry : exported_devices) client.send(entry);
    return;
  }

  const int ordinal = request->message.ordinal;
  std::unique_ptr<Device> device;
  const auto open = [&]() -> Device& {
    if (ordinal < 0 || ordinal >= std::ssize(exported_devices)) {
      fail(ErrorCode::unavailable,
           "remote:{} does not exist: the serving job exports only remote:0 to remote:{}", ordinal,
           exported_devices.size() - 1);
    }
    return *(device ? device : device = open_remote_device(peers, exported_devices[ordinal]));
  };
  proxy::serve_client(open, Socket{std::move(request->attachment)}, {}, false);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the client disconnected
}

[[noreturn]] void run_relay(const Socket& listener, Peers& peers,
                            const std::vector<RemoteDeviceEntry>& exported_devices) {
  while (true) {
    std::optional<Socket> accepted =
        listener.is_readable(std::chrono::hours{1}) ? listener.accept() : std::nullopt;
    if (!accepted) continue;
    start_thread("offramp-client", [&, client = std::make_shared<Socket>(std::move(*accepted))] {
      handle_request(*client, peers, exported_devices);
    }).detach();
  }
}

[[noreturn]] void run_server(const std::vector<DeviceName>& devices, bool is_quiet) {
  proxy::configure_server_process();
  ::prctl(PR_SET_TIMERSLACK, 1000);
  Network network;
  use_all_cores();
  disable_zombies();
  if (network.get_rank_count() < 2) {
    fail(ErrorCode::bad_argument,
         "a serving job needs at least 2 ranks but has {}; run 'mpirun -H this-node,gpu-node "
         "offramp serve &'",
         network.get_rank_count());
  }
  const std::optional<Socket> listener = try_listen_as_relay();
  const std::vector<Node> nodes =
      network.gather(describe_node(network.get_rank(), devices, listener.has_value()));
  if (std::ranges::none_of(nodes, &Node::has_relay))
    fail(ErrorCode::unavailable,
         "another serving job of this user is running on each of these nodes; stop it first");

  std::vector<RemoteDeviceEntry> exported_devices;
  std::vector<std::string> hosts;
  for (const Node& node : nodes) {
    hosts.emplace_back(node.exported_devices[0].host.view());
    std::ranges::copy_if(node.exported_devices, std::back_inserter(exported_devices),
                         [&](const RemoteDeviceEntry& entry) {
                           return entry.rank >= 0 && entry.rank != network.get_rank();
                         });
  }
  if (!is_quiet && network.get_rank() == 0)
    log_message(fmt::format("serving on {} ranks; use them with 'offramp run --device remote'",
                            network.get_rank_count()));

  Peers peers{network};
  try {
    start_thread("offramp-network", [&] { network.poll(); }).detach();
    if (listener)
      start_thread("offramp-relay", [&] {
        run_relay(*listener, peers, exported_devices);
      }).detach();
    peers.listen(
        [](const Peers::SharedChannel& channel, DeviceName name) {
          start_thread("offramp-far", [=] { serve_remote_client(*channel, name); }).detach();
        },
        hosts);
  } catch (const std::exception& error) {
    log_message(error.what());
    network.abort();
  }
}

}  // namespace
}  // namespace offramp::remote

int main(int argc, char** argv) try {
  using namespace offramp;
  CLI::App app{"Exports each node's devices to your programs on the other nodes.", "offramp serve"};
  app.footer(
      "Example:\n  mpirun -H login,gpu1,gpu2 offramp serve &\n  offramp run --device remote -- "
      "python3 model.py");
  std::string device_list;
  app.add_option("--device", device_list,
                 "Devices that each rank exports (default: its NVIDIA GPUs, or else cpu)")
      ->type_name("LIST");
  const CLI::Option* quiet =
      app.add_flag("-q,--quiet")->description("Do not print the ready message");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  }
  const std::vector<DeviceName> devices = remote::select_exported_devices(device_list);
  if (std::ranges::any_of(devices, [](DeviceName name) { return name.get_backend().is_remote; }))
    fail(ErrorCode::bad_argument, "invalid --device '{}': a rank exports only local devices",
         device_list);
  remote::run_server(devices, quiet->count() > 0);
} catch (const std::exception& error) {
  offramp::log_message(error.what());
  return EXIT_FAILURE;
}
