// Connects a client to a server, and detects the server's exit or hang.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/private_descriptors.hpp"
#include "base/shared_memory.hpp"
#include "base/socket.hpp"
#include "device/proxy/protocol.hpp"

namespace offramp {

struct Connection {
  Socket socket;
  std::shared_ptr<void> server_reference;  ///< optional; has the lifetime of `socket`
  bool runs_kernels = false;               ///< disables hang detection: kernels are unbounded
  bool may_kill_server =
      true;  ///< if not, a timeout only disconnects, unless the server is stopped
};

namespace proxy {

/// Returns OFFRAMP_HANG_MILLISECONDS, by default 30 s. Throws `bad_argument`.
Duration get_hang_timeout();

/// The state of one wait. It counts polls rather than wall time, so suspending the whole job is not
/// detected as a hang.
struct WatchdogState {
  /// work / min_flops_per_second bounds the duration of the running command.
  double min_flops_per_second = 0;
  double work = 0;

  Duration wait_time{};
  Duration stopped_time{};
  Duration idle_time{};
  Duration cpu_time{};
};

class ServerConnection {
 public:
  /// Interval between a waiter's calls to `check_health`.
  static constexpr Duration poll_interval = std::chrono::milliseconds{50};

  explicit ServerConnection(const std::function<Connection()>& connect);
  ServerConnection(const ServerConnection&) = delete;
  ServerConnection& operator=(const ServerConnection&) = delete;
  ~ServerConnection();

  /// Maps the file attached to the reply, if any, into `memory`.
  Reply send_request(const Request& request, std::optional<SharedMemory>* memory = nullptr);

  /// Ignores errors, because a lost server holds no resources.
  void release(std::uint64_t id) noexcept;

  /// Throws `device_lost` if the server has exited or hangs.
  void check_health(WatchdogState& watchdog);

  /// For non-blocking callers: checks for the server's exit at most once per `poll_interval`.
  void check_health_if_due();

 private:
  // These run on the private thread.
  ReceivedMessage<Reply> receive_reply();
  [[noreturn]] void throw_server_exit();
  void check_server_progress(WatchdogState& watchdog);
  [[noreturn]] void throw_device_lost(const std::string& reason);

  PrivateDescriptors descriptors_;
  Connection connection_;
  Duration timeout_;
  pid_t server_pid_ = 0;  // 0 if unknown, or in another PID namespace
  std::string lost_reason_;
  std::atomic<bool> is_lost_ = false;
  std::atomic<Clock::time_point> next_check_{Clock::now()};
};

}  // namespace proxy
}  // namespace offramp
