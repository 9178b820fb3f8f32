#include "base/socket.hpp"

#include <poll.h>

#include <array>
#include <cerrno>

#include "base/error.hpp"
#include "base/socket_message.hpp"

namespace offramp {
namespace {

constexpr int socket_type = SOCK_SEQPACKET | SOCK_CLOEXEC;

Socket create_socket() {
  return Socket{
      FileDescriptor{check_system_call(::socket(AF_UNIX, socket_type, 0), "create a socket")}};
}

ucred get_peer_credentials(int socket) {
  ucred peer{0, ~uid_t{0}};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace

std::pair<Socket, Socket> Socket::create_pair() {
  std::array<int, 2> fds{};
  check_system_call(::socketpair(AF_UNIX, socket_type, 0, fds.data()), "create a socket pair");
  return {Socket{FileDescriptor{fds[0]}}, Socket{FileDescriptor{fds[1]}}};
}

Socket Socket::listen(std::string_view name) {
  Socket socket = create_socket();
  const AbstractAddress address{name};
  check_system_call(::bind(socket.get_fd(), address.data(), address.size()), "bind a socket");
  check_system_call(::listen(socket.get_fd(), SOMAXCONN), "listen on a socket");
  return socket;
}

Socket Socket::connect(std::string_view name) {
  Socket socket = create_socket();
  const AbstractAddress address{name};
  if (TEMP_FAILURE_RETRY(::connect(socket.get_fd(), address.data(), address.size())) < 0) {
    fail(ErrorCode::unavailable, "cannot connect to socket {}", name);
  }
  if (!socket.is_peer_same_user())
    fail(ErrorCode::unavailable, "socket {} belongs to another user", name);
  return socket;
}

std::optional<Socket> Socket::accept() const {
  Socket client{FileDescriptor{::accept4(get_fd(), nullptr, nullptr, SOCK_CLOEXEC)}};
  if (!client.is_peer_same_user()) return std::nullopt;
  return client;
}

bool Socket::is_readable(Duration timeout) const {
  pollfd poll_entry{.fd = get_fd(), .events = POLLIN};
  return ::poll(&poll_entry, 1, static_cast<int>(timeout / std::chrono::milliseconds{1})) > 0;
}

bool Socket::is_peer_closed() const {
  pollfd poll_entry{.fd = get_fd(), .events = POLLRDHUP};
  return ::poll(&poll_entry, 1, 0) > 0;
}

pid_t Socket::get_peer_pid() const { return get_peer_credentials(get_fd()).pid; }

bool Socket::is_peer_same_user() const { return get_peer_credentials(get_fd()).uid == ::geteuid(); }

void Socket::send_bytes(std::span<const std::byte> bytes, int attachment) const {
  SocketMessage message{const_cast<std::byte*>(bytes.data()), bytes.size()};
  if (TEMP_FAILURE_RETRY(::sendmsg(get_fd(), message.prepare_send(attachment), MSG_NOSIGNAL)) >=
      0) {
    return;
  }
  if (errno == EPIPE || errno == ECONNRESET)
    fail(ErrorCode::device_lost, "the peer process has exited");
  fail_errno("send a message");
}

bool Socket::receive_bytes(std::span<std::byte> bytes, FileDescriptor& attachment) const {
  SocketMessage message{bytes.data(), bytes.size()};
  const ssize_t size = TEMP_FAILURE_RETRY(
      ::recvmsg(get_fd(), message.prepare_receive(), MSG_CMSG_CLOEXEC | MSG_TRUNC));
  if (size >= 0) attachment = FileDescriptor{message.get_attachment()};
  return size == std::ssize(bytes);
}

}  // namespace offramp
