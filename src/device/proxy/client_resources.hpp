// Owns one client's device resources and handles its requests, on any transport.
#pragma once

#include <functional>
#include <map>

#include "device/proxy/buffer_table.hpp"
#include "device/proxy/protocol.hpp"

namespace offramp::proxy {

/// Returns the server's address of a client's function or static object.
using CodeResolver = std::function<const void*(const CodeLocation&)>;

/// Forwards a client's commands to a device queue until it is destroyed.
struct ServedQueue {
  std::shared_ptr<void> dispatcher;
  int shared_file = -1;
};

class ClientResources {
 public:
  using QueueFactory = std::function<ServedQueue(const Request&, const BufferTable&)>;

  ClientResources(Device& device, QueueFactory create_queue, CodeResolver resolve_code = {})
      : device_{device},
        create_queue_{std::move(create_queue)},
        resolve_code_{std::move(resolve_code)} {}

  /// Fills in `reply`, and returns the descriptor to send with it, or -1.
  int handle_request(const Request& request, Reply& reply);

 private:
  Device& device_;
  QueueFactory create_queue_;
  CodeResolver resolve_code_;
  BufferTable buffers_;
  std::map<std::uint64_t, ServedQueue> queues_;
  std::uint64_t last_id_ = 0;
};

}  // namespace offramp::proxy
