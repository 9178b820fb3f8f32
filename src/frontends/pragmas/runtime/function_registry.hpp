// Records the globals that each translated file's functions use, for lookups across files.
#pragma once

#include <offramp/detail/pragma.h>

#include <vector>

namespace offramp::pragmas {

/// Returns the copyable globals reachable from `block`, except those that a clause manages. Warns
/// once for each global that contains pointers and has changed since program start.
std::vector<offramp_global> find_reached_globals(const offramp_pragma& pragma,
                                                 const offramp_reach& block);

}  // namespace offramp::pragmas
