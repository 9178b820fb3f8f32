// Describes, partitions and copies strided memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/thread_pool.hpp"
#include "base/units.hpp"

namespace offramp {

/// `line_count` contiguous ranges of `line_bytes`. A column-major matrix has one line per column.
struct Extent {
  std::uint64_t line_bytes = 0;
  std::uint64_t line_count = 1;

  std::uint64_t get_bytes() const { return line_bytes * line_count; }
};

/// Part of an extent.
struct CopyChunk {
  std::uint64_t first_line;
  std::uint64_t first_byte;
  Extent extent;

  std::uint64_t get_offset(std::uint64_t pitch) const { return (first_line * pitch) + first_byte; }
};

/// An extent split into chunks of at most `max_bytes`: whole lines, or parts of one line.
class CopyChunks {
 public:
  CopyChunks(Extent extent, std::uint64_t max_bytes)
      : extent_{extent},
        chunk_line_bytes_{std::clamp<std::uint64_t>(extent.line_bytes, 1, max_bytes)},
        lines_per_chunk_{max_bytes / chunk_line_bytes_},
        chunks_per_line_{divide_up(extent.line_bytes, chunk_line_bytes_)} {}

  std::size_t size() const {
    return divide_up(extent_.line_count, lines_per_chunk_) * chunks_per_line_;
  }

  CopyChunk operator[](std::size_t index) const {
    const std::uint64_t line = index / chunks_per_line_ * lines_per_chunk_;
    const std::uint64_t byte = index % chunks_per_line_ * chunk_line_bytes_;
    return {line,
            byte,
            {std::min(chunk_line_bytes_, extent_.line_bytes - byte),
             std::min(lines_per_chunk_, extent_.line_count - line)}};
  }

 private:
  Extent extent_;
  std::uint64_t chunk_line_bytes_;
  std::uint64_t lines_per_chunk_;
  std::uint64_t chunks_per_line_;
};

/// The part of an extent on one side of a matrix's diagonal, which it includes. By default, all.
struct Triangle {
  std::int64_t element_bytes = 0;
  bool is_lower = false;
  std::int64_t diagonal_offset = 0;  ///< of the first line's diagonal element, in bytes

  bool is_whole() const { return element_bytes == 0; }

  /// Returns the smallest chunk that has all of the triangle's bytes in `chunk`. It may be empty.
  CopyChunk trim(CopyChunk chunk) const;

  /// Returns the same triangle for an extent that starts where `chunk` does.
  Triangle get_relative_to(const CopyChunk& chunk) const;
};

/// The size of one thread pool task in a parallel copy.
inline constexpr std::uint64_t parallel_chunk_bytes = 128 * KiB;

/// Whether a copy of `total_bytes` should bypass the cache, whose contents it would only evict.
constexpr bool bypasses_cache(std::uint64_t total_bytes) { return total_bytes >= 8 * MiB; }

/// memcpy, with non-temporal stores if `bypass_cache`.
void copy_bytes(std::byte* dst, const std::byte* src, std::uint64_t bytes, bool bypass_cache);

void copy_lines(ThreadPool& thread_pool, std::byte* dst, std::uint64_t dst_pitch,
                const std::byte* src, std::uint64_t src_pitch, Extent extent, bool bypass_cache,
                Triangle triangle = {});

}  // namespace offramp
