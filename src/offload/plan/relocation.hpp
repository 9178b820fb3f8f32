// Launches that are built before their memory is allocated.
#pragma once

#include "device/command.hpp"

namespace offramp {

/// Stands for the start of that memory.
inline constexpr Location placeholder{1, 0, ~std::uint64_t{0}};

/// Returns `launch` with `start` in place of the placeholder.
inline Command relocate_command(Location start, Command launch) {
  for_each_location(launch, [&](Location& location) {
    if (location.buffer_bytes == placeholder.buffer_bytes)
      location = start.offset_by(location.offset);
  });
  return launch;
}

}  // namespace offramp
