// Ends the process when the program's last thread exits, despite Offramp's own threads.
#pragma once

namespace offramp {

/// For programs whose main thread calls pthread_exit: starts a thread that calls exit(0), as
/// glibc would have, once only Offramp's threads are left.
void start_exit_watcher();

}  // namespace offramp
