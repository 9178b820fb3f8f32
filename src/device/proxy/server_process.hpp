// Starts a device's server process, and passes client connections to it.
#pragma once

#include <optional>

#include "base/cpu_allocation.hpp"
#include "base/process.hpp"
#include "base/socket.hpp"
#include "device/device_name.hpp"

namespace offramp {

/// The server's control socket. A shared server's listening socket is the next descriptor.
inline constexpr int server_control_descriptor = 3;

/// The first message on the control socket. Each later one carries a client's connection.
struct ServerSetup {
  DeviceName device;
  CpuAllocation cores;
  bool is_shared;
};

/// Returns the settings for a server's libraries, as NAME=VALUE.
std::vector<std::string> get_tuning_variables(int thread_count);

/// A reference to a server, which exits when its last reference is closed. The server receives no
/// terminal signals, and inherits only an allowlist of environment variables.
class ServerProcess {
 public:
  /// Starts a private server. `variables`, as NAME=VALUE, override inherited ones.
  ServerProcess(DeviceName device, const CpuAllocation& cores,
                const std::vector<std::string>& variables = {},
                ProcessIsolation isolation = ProcessIsolation::own_session);

  /// Connects to this user's server named `shared_name`, starting it if there is none.
  ServerProcess(DeviceName device, const CpuAllocation& cores, const std::string& shared_name,
                const std::vector<std::string>& variables = {});

  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  /// Passes the server end of a client connection to the server.
  void add_client(const Socket& client) const;

  bool has_ended();

  /// The destructor then does not wait for the server, which exits by itself.
  void detach() { is_detached_ = true; }

  /// Requires that this process started the server.
  pid_t get_pid() const { return process_.value().get_pid(); }

 private:
  bool try_connect(const std::string& shared_name);
  void spawn_server(const ServerSetup& setup, int listener,
                    const std::vector<std::string>& variables);

  Socket control_;
  std::optional<Process> process_;
  bool is_detached_ = false;
  ProcessIsolation isolation_ = ProcessIsolation::own_session;
};

}  // namespace offramp
