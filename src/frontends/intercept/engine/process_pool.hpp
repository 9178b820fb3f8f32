// Recognizes the processes of a pool, which compute at the same time on the same cores.
#pragma once

namespace offramp {

/// Returns whether this process was forked without exec, or spawned by multiprocessing or loky.
/// It does not count the other processes, because their number depends on a race.
bool is_pool_process();

}  // namespace offramp
