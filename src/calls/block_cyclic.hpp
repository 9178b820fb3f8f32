// The block-cyclic distribution of a submatrix over a process grid, as one rank sees it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace offramp {

/// The rows or the columns. Indices start at 0.
struct CyclicAxis {
  std::int64_t extent = 0;  ///< of the whole matrix
  std::int64_t first_block_size = 1;
  std::int64_t block_size = 1;
  std::int64_t source = 0;  ///< the owner of the first block, or -1 if each process has all blocks
  std::int64_t offset = 0;  ///< of the submatrix
  std::int64_t process_count = 1;
  std::int64_t process = 0;  ///< this rank's coordinate

  bool is_replicated() const { return source < 0; }
  bool is_aligned() const { return offset % block_size == 0; }

  /// Returns the process that owns the submatrix's first index.
  std::int64_t get_first_owner() const { return (source + get_block(offset)) % process_count; }

  /// Returns how many of the whole matrix's first `count` indices this process owns.
  std::int64_t count_local(std::int64_t count) const {
    if (is_replicated()) return count;
    const std::int64_t block = get_block(count);
    const std::int64_t distance = get_distance();
    const std::int64_t full_count = (block - distance + process_count - 1) / process_count;
    return (full_count * block_size) +
           (distance == 0 && full_count > 0 ? first_block_size - block_size : 0) +
           (block % process_count == distance ? count - get_start(block) : 0);
  }

  /// Calls `visit(index, local_index, length)` for each contiguous range that this process owns of
  /// the submatrix's indices from `begin` up to `end`.
  void for_each_range(std::int64_t begin, std::int64_t end, const auto& visit) const {
    if (begin >= end) return;
    if (is_replicated() || process_count == 1) return visit(begin, offset + begin, end - begin);
    std::int64_t local_index = count_local(offset + begin);
    std::int64_t block = get_block(offset + begin);
    block += (get_distance() + process_count - (block % process_count)) % process_count;
    for (; get_start(block) - offset < end; block += process_count) {
      const std::int64_t first = std::max(get_start(block) - offset, begin);
      const std::int64_t length = std::min(get_start(block + 1) - offset, end) - first;
      visit(first, local_index, length);
      local_index += length;
    }
  }

 private:
  std::int64_t get_distance() const { return (process + process_count - source) % process_count; }
  std::int64_t get_block(std::int64_t index) const {
    return index < first_block_size ? 0 : 1 + ((index - first_block_size) / block_size);
  }
  std::int64_t get_start(std::int64_t block) const {
    return block == 0 ? 0 : first_block_size + ((block - 1) * block_size);
  }
};

struct DistributedMatrix {
  CyclicAxis rows;
  CyclicAxis columns;
  std::byte* local_data = nullptr;  ///< of the whole matrix
  std::int64_t leading_dimension = 1;
};

}  // namespace offramp
