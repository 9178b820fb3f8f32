// Sizes the workspace in which a device's BLAS makes padded copies of its operands.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/units.hpp"
#include "calls/blas_call.hpp"

namespace offramp::packing {

/// The largest multiple to which a dimension is padded.
inline constexpr std::int64_t padding = 128;

/// Size of a queue's built-in workspace. A call that needs more, and is given none, runs in parts.
inline constexpr std::uint64_t queue_bytes = 8 * MiB;

/// Parts of this size run at full speed.
inline constexpr std::uint64_t max_bytes = 256 * MiB;

/// Returns the bytes needed to run `call` in one part.
inline std::uint64_t get_packed_bytes(const BlasCall& call) {
  const auto m = round_up(get_output_rows(call), padding);
  const auto n = round_up(call.n, padding);
  return ((m * n) + ((m + n) * round_up(get_depth(call), padding))) * call.get_element_bytes();
}

/// Returns the useful workspace size within `available_bytes`, or 0 if `queue_bytes` is as large.
inline std::uint64_t get_workspace_bytes(const BlasCall& call,
                                         std::uint64_t available_bytes = unlimited) {
  const std::uint64_t bytes = std::min({get_packed_bytes(call), max_bytes, available_bytes});
  return bytes > queue_bytes ? bytes : 0;
}

}  // namespace offramp::packing
