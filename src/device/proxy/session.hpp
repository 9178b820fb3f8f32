// Implements the server side of one client connection.
#pragma once

#include <exception>
#include <functional>

#include "base/socket.hpp"
#include "device/proxy/client_resources.hpp"

namespace offramp::proxy {

/// Raises the descriptor limit and the OOM score of a server process.
void configure_server_process();

/// Serves `client` until it disconnects or sends a malformed request, then frees its resources.
/// Every command is checked against that client's own buffers. `get_device` may block, or throw if
/// the device is unavailable. With `resolve_code` the client may also run kernels, which are
/// unchecked. If `may_be_killed`, the client kills the server on a hang. Returns false if the
/// device failed to open or to report its memory.
bool serve_client(const std::function<Device&()>& get_device, const Socket& client,
                  const CodeResolver& resolve_code = {}, bool may_be_killed = true);

/// Reports to `client` why its server is unavailable or lost.
void reject_client(const std::exception& reason, const Socket& client);

}  // namespace offramp::proxy
