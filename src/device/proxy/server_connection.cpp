#include "device/proxy/server_connection.hpp"

#include <sys/socket.h>

#include <csignal>
#include <cstdlib>
#include <ctime>

#include "base/process.hpp"
#include "base/text.hpp"

namespace offramp::proxy {
namespace {

Duration read_cpu_time(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) == 0) ::clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

double to_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Duration get_hang_timeout() {
  constexpr std::string_view name = "OFFRAMP_HANG_MILLISECONDS";
  const std::string text = normalize_text(get_environment_value(name));
  return std::chrono::milliseconds{text.empty() ? 30'000 : parse_integer(name, text, 1)};
}

ReceivedMessage<Reply> ServerConnection::receive_reply() {
  WatchdogState watchdog;
  while (!connection_.socket.is_readable(poll_interval)) check_server_progress(watchdog);
  auto received = connection_.socket.receive<Reply>();
  if (!received) throw_server_exit();
  if (received->message.is_last)
    throw_device_lost(std::string{received->message.error.message.view()});
  received->message.error.rethrow();
  return std::move(*received);
}

void ServerConnection::throw_server_exit() {
  // Two attempts, because a socket closed with an unread request first reports that error.
  for (int attempt = 0; attempt < 2 && connection_.socket.is_peer_closed(); ++attempt) {
    const auto final_reply = connection_.socket.receive<Reply>();
    if (final_reply && final_reply->message.is_last)
      throw_device_lost(std::string{final_reply->message.error.message.view()});
  }
  throw_device_lost("its server process has ended");
}

ServerConnection::ServerConnection(const std::function<Connection()>& connect)
    : timeout_{get_hang_timeout()} {
  descriptors_.run([&] {
    try {
      connection_ = connect();
      const Reply greeting = receive_reply().message;
      if (greeting.pid_namespace == make_greeting().pid_namespace) server_pid_ = greeting.pid;
    } catch (...) {
      connection_ = {};  // on this thread, which owns the descriptors
      throw;
    }
  });
}

ServerConnection::~ServerConnection() {
  descriptors_.run([&] { connection_ = {}; });
}

Reply ServerConnection::send_request(const Request& request, std::optional<SharedMemory>* memory) {
  Reply reply;
  descriptors_.run([&] {
    if (!lost_reason_.empty()) throw_device_lost(lost_reason_);
    try {
      connection_.socket.send(request);
    } catch (const Error&) {
      if (connection_.socket.is_peer_closed()) throw_server_exit();
      throw;
    }
    const ReceivedMessage<Reply> received = receive_reply();
    reply = received.message;
    if (memory == nullptr || !received.attachment) return;
    try {
      memory->emplace(received.attachment);
    } catch (const Error&) {
      connection_.socket.send(Request{.kind = Request::Kind::release, .id = reply.id});
      receive_reply();
      throw;
    }
  });
  return reply;
}

void ServerConnection::release(std::uint64_t id) noexcept {
  try {
    send_request({.kind = Request::Kind::release, .id = id});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

void ServerConnection::check_health(WatchdogState& watchdog) {
  descriptors_.run([&] { check_server_progress(watchdog); });
}

void ServerConnection::check_health_if_due() {
  const auto now = Clock::now();
  if (!is_lost_ && (now < next_check_.load() || descriptors_.is_busy())) return;
  next_check_ = now + poll_interval;
  WatchdogState watchdog;
  check_health(watchdog);
}

// A healthy server always uses CPU time, to compute or to poll its GPU. A spinning hang also does,
// so only a long deadline detects it.
void ServerConnection::check_server_progress(WatchdogState& watchdog) {
  if (!lost_reason_.empty()) throw_device_lost(lost_reason_);
  if (connection_.socket.is_peer_closed()) throw_server_exit();
  if (connection_.runs_kernels) return;

  watchdog.wait_time += poll_interval;
  if (server_pid_ != 0) {
    const Duration cpu_time = read_cpu_time(server_pid_);
    const bool is_active = cpu_time - watchdog.cpu_time > std::chrono::milliseconds{1};
    if (is_active) watchdog.cpu_time = cpu_time;
    watchdog.idle_time = is_active ? Duration{} : watchdog.idle_time + poll_interval;
    watchdog.stopped_time = read_process_status(server_pid_).state == 'T'
                                ? watchdog.stopped_time + poll_interval
                                : Duration{};
  }
  const double max_seconds =
      watchdog.work > 0 ? to_seconds(2 * timeout_) + (watchdog.work / watchdog.min_flops_per_second)
                        : to_seconds(10 * timeout_);
  const bool is_stopped = watchdog.stopped_time > timeout_ / 6;
  if (is_stopped || watchdog.idle_time > timeout_ || to_seconds(watchdog.wait_time) > max_seconds) {
    if (server_pid_ != 0 && (connection_.may_kill_server || is_stopped))
      ::kill(server_pid_, SIGKILL);
    ::shutdown(connection_.socket.get_fd(), SHUT_RDWR);
    throw_device_lost(fmt::format("its server has made no progress for {}",
                                  format_seconds(to_seconds(watchdog.wait_time))));
  }
}

void ServerConnection::throw_device_lost(const std::string& reason) {
  if (lost_reason_.empty()) lost_reason_ = reason;
  is_lost_ = true;
  throw Error{ErrorCode::device_lost, lost_reason_};
}

}  // namespace offramp::proxy
