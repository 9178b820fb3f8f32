// Starts a CPU worker that can run this program's own code.
//
// The worker is the program's executable, with a preloaded library that replaces `main`. It has all
// of the program's code and static data, and none of its heap.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace offramp {

/// The worker's listening socket. Its preloaded library is the next descriptor.
inline constexpr int worker_listener_descriptor = 3;
inline constexpr std::string_view worker_preload_path = "/proc/self/fd/4";

/// The state that determined the program's library search and that its constructors observed.
struct ProcessEnvironment {
  std::vector<std::string> environment;
  std::filesystem::path directory;

  static ProcessEnvironment capture();
};

/// The worker is not the program's child, and exits when the device is closed. `overrides`, if not
/// null, replaces the `initial` variables except LD_*, OFFRAMP_* and OFFLOAD_*.
std::unique_ptr<Device> open_worker(int ordinal, int thread_count,
                                    const ProcessEnvironment& initial,
                                    const std::vector<std::string>* overrides);

}  // namespace offramp
