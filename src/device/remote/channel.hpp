// Carries the proxy's requests and commands between two ranks.
#pragma once

#include "device/proxy/protocol.hpp"
#include "device/remote/network.hpp"

namespace offramp::remote {

/// A queue's next command. An upload's data follows it; a download's precedes the reply, which is a
/// `proxy::SerializedError`.
struct CommandMessage {
  Command command;
  bool is_last = false;  ///< closes the channel, and gets no reply
};

/// A device's next request.
struct RequestMessage {
  proxy::Request request;
  bool is_last = false;
};

/// A copy's data is sent in chunks of at most this size.
inline constexpr std::uint64_t max_chunk_bytes = 4 * MiB;
inline CopyChunks split_copy(const Copy& copy) {
  return {{copy.line_bytes, copy.line_count}, max_chunk_bytes};
}

/// One endpoint of a channel. The client's rank chooses its id.
class Channel {
 public:
  Channel(Network& network, int peer, int id, Route send_route)
      : network_{network},
        peer_{peer},
        id_{id},
        send_route_{send_route},
        receive_route_{send_route == Route::to_device_rank ? Route::to_client_rank
                                                           : Route::to_device_rank} {}

  Network& get_network() const { return network_; }
  int get_peer_rank() const { return peer_; }
  int get_id() const { return id_; }

  template <class Message>
  Transfer send(const Message& message) const {
    return network_.send({send_route_, peer_, 2 * id_}, StridedSpan::from_message(message));
  }
  template <class Message>
  Transfer receive(Message& message) const {
    return network_.receive({receive_route_, peer_, 2 * id_}, StridedSpan::from_message(message));
  }

  Transfer send_bytes(StridedSpan span) const {
    return network_.send({send_route_, peer_, (2 * id_) + 1}, span);
  }
  Transfer receive_bytes(StridedSpan span) const {
    return network_.receive({receive_route_, peer_, (2 * id_) + 1}, span);
  }

 private:
  Network& network_;
  int peer_;
  int id_;
  Route send_route_;
  Route receive_route_;
};

}  // namespace offramp::remote
