// Tells ThreadSanitizer about ordering that passes through a client's process.
#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "base/socket.hpp"

namespace offramp::proxy {

// Every completion or reply sent to a client may happen before its next command or request.
#ifdef __SANITIZE_THREAD__
inline void annotate_send(const Socket& client) { __tsan_release(const_cast<Socket*>(&client)); }
inline void annotate_receive(const Socket& client) { __tsan_acquire(const_cast<Socket*>(&client)); }
#else
inline void annotate_send(const Socket& /*client*/) {}
inline void annotate_receive(const Socket& /*client*/) {}
#endif

}  // namespace offramp::proxy
