// Wraps sockaddr_un and msghdr for Unix domain sockets. Needs no libc, for the loader module.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace offramp {

class AbstractAddress {
 public:
  explicit AbstractAddress(std::string_view name) {
    const std::size_t length = std::min(name.size(), sizeof address_.sun_path - 1);
    std::copy_n(name.begin(), length, &address_.sun_path[1]);
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  }

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_;
};

/// A msghdr with control space for one file descriptor.
class SocketMessage {
 public:
  SocketMessage(void* bytes, std::size_t size) : payload_{bytes, size} {}
  SocketMessage(const SocketMessage&) = delete;
  SocketMessage& operator=(const SocketMessage&) = delete;

  msghdr* prepare_send(int attachment) {
    control_ = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, attachment};
    if (attachment < 0) header_.msg_controllen = 0;
    return &header_;
  }

  msghdr* prepare_receive() { return &header_; }

  /// Returns the received file descriptor, or -1.
  int get_attachment() const {
    return header_.msg_controllen != 0 && control_.type == SCM_RIGHTS ? control_.descriptor : -1;
  }

 private:
  struct Control {  // cmsghdr, followed by its data
    std::size_t length;
    int level;
    int type;
    int descriptor;
  };
  static_assert(offsetof(Control, descriptor) == CMSG_LEN(0));

  iovec payload_;
  Control control_{};
  // The unpadded length makes the kernel drop a second descriptor.
  msghdr header_{.msg_iov = &payload_,
                 .msg_iovlen = 1,
                 .msg_control = &control_,
                 .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace offramp
