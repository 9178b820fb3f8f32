#include "offload/plan/host_matrix.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <limits>
#include <mutex>
#include <type_traits>

#include "base/host_memory.hpp"
#include "base/strided_copy.hpp"

namespace offramp {
namespace {

/// A contiguous range of stored bytes in one column.
struct ColumnSegment {
  std::uint64_t column;
  std::uint64_t first_byte;
  std::uint64_t bytes;
  std::uint64_t element_bytes;

  std::byte* get_address(const Matrix& matrix) const {
    return matrix.start.get_pointer() + (column * matrix.leading_dimension * element_bytes) +
           first_byte;
  }
};

/// Calls `visit` concurrently on the threads of `thread_pool`.
template <class Visitor>
void for_each_segment(ThreadPool& thread_pool, const HostMatrix& matrix, const Visitor& visit) {
  const std::uint64_t element_bytes = get_element_bytes(matrix.precision);
  const CopyChunks chunks{matrix.get_extent(), parallel_chunk_bytes};
  thread_pool.for_each(chunks.size(), [&](std::size_t index) {
    const CopyChunk chunk = chunks[index];
    for (std::uint64_t line = 0; line < chunk.extent.line_count; ++line) {
      const auto [column, first_byte, extent] = matrix.get_triangle().trim(
          {chunk.first_line + line, chunk.first_byte, {chunk.extent.line_bytes}});
      if (extent.line_bytes > 0)
        visit(ColumnSegment{column, first_byte, extent.line_bytes, element_bytes});
    }
  });
}

// Reading values as integers raises no exception flag, and vectorizes.
template <class Real>
struct FloatBits {
  using Word = std::conditional_t<sizeof(Real) == 8, std::uint64_t, std::uint32_t>;
  static constexpr Word sign_mask = Word{1} << ((8 * sizeof(Word)) - 1);
  static constexpr Word exponent_mask = std::bit_cast<Word>(std::numeric_limits<Real>::infinity());
  static constexpr Word exponent_unit = std::bit_cast<Word>(std::numeric_limits<Real>::min());
  static constexpr Word quiet_bit = exponent_unit >> 1;

  static Word load_word(const std::byte* data, std::uint64_t index) {
    Word word = 0;
    std::memcpy(&word, data + (index * sizeof word), sizeof word);
    return word;
  }

  static bool is_all_finite(const std::byte* data, std::uint64_t bytes) {
    Word carries = 0;  // only an all-ones exponent carries into the sign bit
    for (std::uint64_t i = 0; i < bytes / sizeof(Word); ++i) {
      carries |= (load_word(data, i) & exponent_mask) + exponent_unit;
    }
    return (carries & sign_mask) == 0;
  }

  static MatrixStatistics compute_statistics(const std::byte* data, std::uint64_t bytes) {
    MatrixStatistics statistics;
    Word max_magnitude = 0;
    Word min_nonzero = exponent_mask;
    for (std::uint64_t i = 0; i < bytes / sizeof(Word); ++i) {
      const Word magnitude = load_word(data, i) & ~sign_mask;
      statistics.has_nan |= magnitude > exponent_mask;
      statistics.has_signaling_nan |= magnitude > exponent_mask && (magnitude & quiet_bit) == 0;
      statistics.has_infinity |= magnitude == exponent_mask;
      if (magnitude < exponent_mask) max_magnitude = std::max(max_magnitude, magnitude);
      if (magnitude != 0) min_nonzero = std::min(min_nonzero, magnitude);
    }
    statistics.max_magnitude = std::bit_cast<Real>(max_magnitude);
    statistics.min_nonzero = std::bit_cast<Real>(min_nonzero);
    return statistics;
  }
};

}  // namespace

void MatrixStatistics::merge(const MatrixStatistics& other) {
  has_nan |= other.has_nan;
  has_signaling_nan |= other.has_signaling_nan;
  has_infinity |= other.has_infinity;
  max_magnitude = std::max(max_magnitude, other.max_magnitude);
  min_nonzero = std::min(min_nonzero, other.min_nonzero);
}

std::uint64_t count_untouched_bytes(const HostMatrix& matrix) {
  const Extent extent = matrix.get_extent();
  if (extent.get_bytes() < 16 * MiB) return 0;
  return std::min(extent.get_bytes(),
                  count_untouched_bytes(matrix.get_span().data(), matrix.get_span().size()));
}

void populate_pages(ThreadPool& thread_pool, const HostMatrix& matrix) {
  constexpr std::uint64_t chunk_bytes = 4 * MiB;
  const ByteRange span = matrix.get_span();
  if (span.size() != matrix.get_extent().get_bytes() || count_untouched_bytes(matrix) == 0) return;
  const std::uint64_t begin = round_up(span.begin, page_bytes);
  thread_pool.for_each(divide_up(span.end - begin, chunk_bytes), [&](std::size_t index) {
    const std::uint64_t start = begin + (index * chunk_bytes);
    ::madvise(reinterpret_cast<void*>(start), std::min(chunk_bytes, span.end - start),
              MADV_POPULATE_WRITE);
  });
}

bool is_all_finite(ThreadPool& thread_pool, const HostMatrix& matrix) {
  const auto check_finite = is_double(matrix.precision) ? FloatBits<double>::is_all_finite
                                                        : FloatBits<float>::is_all_finite;
  std::atomic<bool> is_finite = true;
  for_each_segment(thread_pool, matrix, [&](const ColumnSegment& segment) {
    if (!check_finite(segment.get_address(matrix.matrix), segment.bytes)) is_finite = false;
  });
  return is_finite;
}

MatrixStatistics compute_statistics(ThreadPool& thread_pool, const HostMatrix& matrix) {
  const auto compute = is_double(matrix.precision) ? FloatBits<double>::compute_statistics
                                                   : FloatBits<float>::compute_statistics;
  MatrixStatistics total;
  std::mutex mutex;
  for_each_segment(thread_pool, matrix, [&](const ColumnSegment& segment) {
    const MatrixStatistics part = compute(segment.get_address(matrix.matrix), segment.bytes);
    const std::lock_guard lock{mutex};
    total.merge(part);
  });
  return total;
}

bool copy_and_check_finite(ThreadPool& thread_pool, const HostMatrix& source,
                           const Matrix& destination) {
  const auto check_finite = is_double(source.precision) ? FloatBits<double>::is_all_finite
                                                        : FloatBits<float>::is_all_finite;
  const bool bypass_cache = bypasses_cache(source.get_extent().get_bytes());
  std::atomic<bool> is_finite = true;
  for_each_segment(thread_pool, source, [&](const ColumnSegment& segment) {
    const std::byte* data = segment.get_address(source.matrix);
    copy_bytes(segment.get_address(destination), data, segment.bytes, bypass_cache);
    if (!check_finite(data, segment.bytes)) is_finite = false;
  });
  return is_finite;
}

void copy_matrix(ThreadPool& thread_pool, const HostMatrix& source, const Matrix& destination) {
  const bool bypass_cache = bypasses_cache(source.get_extent().get_bytes());
  for_each_segment(thread_pool, source, [&](const ColumnSegment& segment) {
    copy_bytes(segment.get_address(destination), segment.get_address(source.matrix), segment.bytes,
               bypass_cache);
  });
}

}  // namespace offramp
