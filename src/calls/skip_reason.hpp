// Why a call runs on the host. Needs no libc.
#pragma once

#include <cstddef>
#include <cstdint>

namespace offramp {

/// Calls that the loader module forwards directly have no recorded reason.
enum class SkipReason : std::uint8_t {
  too_small,
  skipped,
  host_is_faster,
  device_starting,
  nothing_to_do,
  invalid_arguments,
  output_overlaps_input,
  rounding_mode,
  library_incomplete,
  workspace_query,
  unsupported,
  row_major,
  unusual_input,
  graded_input,
  failed_check,
  ranks_must_agree,
  ranks_not_intercepted,
  outside_grid,
  unsupported_blacs,
  inside_host_call,
  address_space_limit,
  no_memory,
  no_device,
  no_engine,
};
inline constexpr std::size_t reason_count = static_cast<std::size_t>(SkipReason::no_engine) + 1;

}  // namespace offramp
