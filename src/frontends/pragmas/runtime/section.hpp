// Computes the bytes that an array section covers, as offsets from its base.
#pragma once

#include <offramp/detail/pragma.h>

#include <cstdint>
#include <functional>
#include <span>

namespace offramp::pragmas {

struct Range {
  std::ptrdiff_t start = 0;
  std::ptrdiff_t end = 0;

  std::size_t get_size() const { return end - start; }

  Range shift_by(std::ptrdiff_t offset) const { return {start + offset, end + offset}; }
  bool overlaps(Range other) const {
    return std::max(start, other.start) < std::min(end, other.end);
  }

  /// Returns the smallest range that contains both.
  Range merge_with(Range other) const;
};

/// Throws UsageError if the section is invalid or out of bounds.
void check_section(const offramp_section& section, const char* name);

std::size_t count_bytes(const offramp_section& section);

/// Returns the range from the first byte to the last. With rank 0, the size is that of `other`.
Range get_extent(const offramp_section& section, const offramp_section& other);

using CopyFunction = std::function<void(std::uintptr_t device, std::span<char> host)>;

/// Calls `copy` for each run that is contiguous on both sides. Their sizes must be equal.
void for_each_run(const offramp_item& item, std::uintptr_t device_base, const CopyFunction& copy);

}  // namespace offramp::pragmas
