// The commands that a queue executes, as plain data that can be sent to another process.
#pragma once

#include <cstdint>
#include <functional>
#include <variant>

#include "calls/math_call.hpp"

namespace offramp {

enum class Direction : std::uint8_t { upload, download, device_to_device };

/// Copies `line_count` lines of `line_bytes` between a host buffer and a device buffer.
/// A `device_to_device` copy reads from `host`, which is then a device buffer too.
struct Copy {
  Direction direction = Direction::upload;
  Location host;
  std::uint64_t host_pitch = 0;
  Location device;
  std::uint64_t device_pitch = 0;
  std::uint64_t line_bytes = 0;
  std::uint64_t line_count = 0;

  static Copy make_contiguous(Direction direction, Location host, Location device,
                              std::uint64_t bytes) {
    return {direction, host, bytes, device, bytes, bytes, 1};
  }
};

/// Every command except `Copy` is a launch. In a LAPACK call integers have 32 bits, and `work` is
/// the whole workspace that `Device::prepare` requested.
using Command = std::variant<Copy, BlasCall, LapackCall, FftCommand>;

/// Returns the floating-point operation count of a valid command, or the byte count of a copy.
double count_work(const Command& command);

/// Calls `visit` on each location that refers to a buffer.
void for_each_location(Command& command, const std::function<void(Location&)>& visit);

/// Throws `bad_argument` unless `line_count` lines of `line_bytes`, `pitch` apart, fit the buffer.
void check_bounds(const Location& start, std::uint64_t pitch, std::uint64_t line_bytes,
                  std::uint64_t line_count);

/// Throws `bad_argument` if an option or a size is invalid. Safe on untrusted bytes.
void check_arguments(const Command& command);

/// Runs `check_arguments`, and checks buffer bounds. The device checks workspace sizes.
void check_command(const Command& command);

}  // namespace offramp
