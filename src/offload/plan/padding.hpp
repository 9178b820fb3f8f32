// Chooses the leading dimension of matrices in device memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/units.hpp"

namespace offramp {

/// Aligns long columns to cache lines, and avoids mapping all of them to one cache set.
constexpr std::int64_t pad_leading_dimension(std::int64_t row_count, std::int64_t element_bytes) {
  if (row_count * element_bytes < 1024) return std::max<std::int64_t>(row_count, 1);
  const auto bytes = round_up<std::int64_t>(row_count * element_bytes, 128);
  return (bytes % 2048 == 0 ? bytes + 128 : bytes) / element_bytes;
}

}  // namespace offramp
