// The supervisor process, which reports how a worker exited.
#pragma once

#include "base/socket.hpp"

namespace offramp {

/// Forks, and returns only in the child. The parent kills the child when `client` disconnects, or
/// sends `client` the child's exit reason.
void fork_supervised_worker(const Socket& client);

/// Tells the supervisor that the program's constructors have run.
void notify_started();

}  // namespace offramp
