// Unix domain sockets that carry fixed-size messages, each with at most one file descriptor.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/file_descriptor.hpp"
#include "base/units.hpp"

namespace offramp {

template <class Message>
struct ReceivedMessage {
  Message message;
  FileDescriptor attachment;
};

class Socket {
 public:
  Socket() = default;
  explicit Socket(FileDescriptor descriptor) : descriptor_{std::move(descriptor)} {}

  static std::pair<Socket, Socket> create_pair();

  /// Listens on `name` in the abstract namespace, which creates no file.
  static Socket listen(std::string_view name);

  /// Throws unless the listener belongs to this user.
  static Socket connect(std::string_view name);

  /// Returns the next connection, or nullopt if the peer is another user or has disconnected.
  std::optional<Socket> accept() const;

  /// Throws `device_lost` if the peer has disconnected.
  template <class Message>
  void send(const Message& message, int attachment = -1) const {
    static_assert(std::is_trivially_copyable_v<Message>);
    send_bytes(std::as_bytes(std::span{&message, 1}), attachment);
  }

  /// Returns nullopt if the peer has disconnected or the size is not `sizeof(Message)`.
  template <class Message>
  std::optional<ReceivedMessage<Message>> receive() const {
    static_assert(std::is_trivially_copyable_v<Message>);
    ReceivedMessage<Message> received{};
    const auto bytes = std::as_writable_bytes(std::span{&received.message, 1});
    if (!receive_bytes(bytes, received.attachment)) return std::nullopt;
    return received;
  }

  /// Waits up to `timeout` until `receive` would not block.
  bool is_readable(Duration timeout) const;

  bool is_peer_closed() const;
  pid_t get_peer_pid() const;
  int get_fd() const { return descriptor_.get_fd(); }

 private:
  bool is_peer_same_user() const;
  void send_bytes(std::span<const std::byte> bytes, int attachment) const;
  bool receive_bytes(std::span<std::byte> bytes, FileDescriptor& attachment) const;

  FileDescriptor descriptor_;
};

}  // namespace offramp
