// A range of addresses.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace offramp {

struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  constexpr bool empty() const { return end <= begin; }
  constexpr std::uint64_t size() const { return empty() ? 0 : end - begin; }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(begin); }

  constexpr bool contains(ByteRange other) const {
    return begin <= other.begin && other.end <= end;
  }
  constexpr bool overlaps(ByteRange other) const { return !intersect(other).empty(); }
  constexpr ByteRange intersect(ByteRange other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }

  /// Returns the smallest range that contains both.
  constexpr ByteRange extend_to(ByteRange other) const {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }

  constexpr bool operator==(const ByteRange&) const = default;
};

}  // namespace offramp
