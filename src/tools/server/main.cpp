// offramp-server: hosts one device for the client connections that its launcher passes to it.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <list>
#include <vector>

#include "base/error.hpp"
#include "base/thread.hpp"
#include "device/proxy/pooled_device.hpp"
#include "device/proxy/server_process.hpp"
#include "device/proxy/session.hpp"

namespace offramp {
namespace {

std::unique_ptr<Device> open_device(DeviceName name) {
  return proxy::add_memory_pool(name.get_backend().open_device(name.ordinal, DeviceUsage::math));
}

void prepare_process(const ServerSetup& setup) {
  setup.cores.bind_this_thread();
  proxy::configure_server_process();
  ::prctl(PR_SET_TIMERSLACK, 1000);  // the default 50 us would slow every poll of a GPU
  if (!setup.is_shared) ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // also kills a stopped server
}

[[noreturn]] void run_server(Socket launcher, const ServerSetup& setup) {
  prepare_process(setup);
  // Another thread opens the device, so that this one always notices the job's end.
  const std::shared_future device = std::async(std::launch::deferred, open_device, setup.device);
  if (!setup.device.get_backend().shares_host)
    start_thread("offramp-open", [device] { device.wait(); }).detach();
  std::atomic<bool> has_failed_to_open = false;
  const auto get_device = [&has_failed_to_open, device]() -> Device& {
    try {
      return *device.get();
    } catch (...) {
      has_failed_to_open = true;
      throw;
    }
  };
  std::list<FileDescriptor> late_clients;
  const auto accept_client = [&](FileDescriptor connection) {
    // A retry must not get the old error. It sees this server exit, and connects to a new one.
    if (has_failed_to_open) return late_clients.push_back(std::move(connection));
    auto client = std::make_shared<Socket>(std::move(connection));
    start_thread("offramp-client", [get_device, client,
                                    is_worker = setup.device.get_backend().shares_host] {
      // Only a new process recovers from a failed cuInit or a sticky error.
      if (!proxy::serve_client(get_device, *client)) std::_Exit(EXIT_FAILURE);
      if (is_worker) std::_Exit(EXIT_SUCCESS);  // a worker has one client
    }).detach();
  };

  const Socket listener{FileDescriptor{setup.is_shared ? server_control_descriptor + 1 : -1}};
  std::list<Socket> owners;
  owners.push_back(std::move(launcher));
  while (!owners.empty()) {
    std::vector<pollfd> poll_fds{{listener.get_fd(), POLLIN}};
    for (const Socket& owner : owners) poll_fds.push_back({owner.get_fd(), POLLIN});
    ::poll(poll_fds.data(), poll_fds.size(), -1);
    owners.remove_if([&](const Socket& owner) {
      if (!owner.is_readable({})) return false;
      auto request = owner.receive<char>();
      if (request) accept_client(std::move(request->attachment));
      return !request;
    });
    if (poll_fds.front().revents == 0) continue;
    if (auto owner = listener.accept();
        owner && ::send(owner->get_fd(), "", 1, MSG_NOSIGNAL) == 1) {
      owners.push_back(std::move(*owner));
    }
  }
  std::_Exit(EXIT_SUCCESS);  // skips pending work, whose results have no consumer
}

}  // namespace
}  // namespace offramp

int main() {  // NOLINT(bugprone-exception-escape): the client reports a server's exit
  using namespace offramp;
  Socket control{FileDescriptor{server_control_descriptor}};
  if (const auto setup = control.receive<ServerSetup>())
    run_server(std::move(control), setup->message);
  std::fputs("offramp-server is started by offramp; try: offramp run -- PROGRAM\n", stderr);
  return EXIT_FAILURE;
}
