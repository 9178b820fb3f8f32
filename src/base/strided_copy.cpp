#include "base/strided_copy.hpp"

#include <immintrin.h>

#include <cstring>

namespace offramp {
namespace {

constexpr std::uint64_t cache_line_bytes = 64;

/// A Xeon's hardware prefetcher stops at page boundaries; this prefetch is a third faster there.
constexpr std::uint64_t prefetch_distance = 2 * KiB;

/// A constant `Bytes` compiles each memcpy to one move instruction.
template <std::size_t Bytes>
void copy_elements(std::byte* dst, std::uint64_t dst_pitch, const std::byte* src,
                   std::uint64_t src_pitch, std::uint64_t count) {
  for (; count > 0; --count, dst += dst_pitch, src += src_pitch) std::memcpy(dst, src, Bytes);
}

void copy_chunk(std::byte* dst, std::uint64_t dst_pitch, const std::byte* src,
                std::uint64_t src_pitch, Extent extent, bool bypass_cache) {
  const auto [bytes, lines] = extent;
  if (bytes == 4) return copy_elements<4>(dst, dst_pitch, src, src_pitch, lines);
  if (bytes == 8) return copy_elements<8>(dst, dst_pitch, src, src_pitch, lines);
  if (bytes == 16) return copy_elements<16>(dst, dst_pitch, src, src_pitch, lines);
  for (std::uint64_t line = 0; line < lines; ++line) {
    copy_bytes(dst + (line * dst_pitch), src + (line * src_pitch), bytes, bypass_cache);
  }
}

}  // namespace

CopyChunk Triangle::trim(CopyChunk chunk) const {
  if (is_whole()) return chunk;
  const auto line_bytes = static_cast<std::int64_t>(chunk.extent.line_bytes);
  const std::int64_t diagonal = get_relative_to(chunk).diagonal_offset;
  const std::int64_t diagonal_bytes =
      static_cast<std::int64_t>(chunk.extent.line_count) * element_bytes;
  const auto first = is_lower ? std::clamp<std::int64_t>(diagonal, 0, line_bytes) : 0;
  const auto end =
      is_lower ? line_bytes : std::clamp<std::int64_t>(diagonal + diagonal_bytes, 0, line_bytes);
  chunk.first_byte += first;
  chunk.extent.line_bytes = end - first;
  return chunk;
}

Triangle Triangle::get_relative_to(const CopyChunk& chunk) const {
  return {element_bytes, is_lower,
          diagonal_offset + (static_cast<std::int64_t>(chunk.first_line) * element_bytes) -
              static_cast<std::int64_t>(chunk.first_byte)};
}

void copy_bytes(std::byte* dst, const std::byte* src, std::uint64_t bytes, bool bypass_cache) {
  // For short lines, the fence costs more than non-temporal stores save.
  if (!bypass_cache || bytes < 4 * KiB) {
    std::memcpy(dst, src, bytes);
    return;
  }
  std::uint64_t offset = -reinterpret_cast<std::uint64_t>(dst) % cache_line_bytes;
  std::memcpy(dst, src, offset);
  for (; offset + cache_line_bytes <= bytes; offset += cache_line_bytes) {
    _mm_prefetch(src + offset + prefetch_distance, _MM_HINT_T1);
    // Load before storing: a load stalls behind a store to the same page offset (4K aliasing), and
    // malloc's arrays have that offset relative to Offramp's buffers.
    const auto* src_line = reinterpret_cast<const __m128i*>(src + offset);
    auto* dst_line = reinterpret_cast<__m128i*>(dst + offset);
    const __m128i line[] = {_mm_loadu_si128(src_line), _mm_loadu_si128(src_line + 1),
                            _mm_loadu_si128(src_line + 2), _mm_loadu_si128(src_line + 3)};
    for (const __m128i& vector : line) _mm_stream_si128(dst_line++, vector);
  }
  std::memcpy(dst + offset, src + offset, bytes - offset);
  _mm_sfence();
}

void copy_lines(ThreadPool& thread_pool, std::byte* dst, std::uint64_t dst_pitch,
                const std::byte* src, std::uint64_t src_pitch, Extent extent, bool bypass_cache,
                Triangle triangle) {
  if (dst_pitch == extent.line_bytes && src_pitch == extent.line_bytes && triangle.is_whole())
    extent = {extent.get_bytes()};
  const auto copy = [&](const CopyChunk& chunk) {
    copy_chunk(dst + chunk.get_offset(dst_pitch), dst_pitch, src + chunk.get_offset(src_pitch),
               src_pitch, chunk.extent, bypass_cache);
  };
  const CopyChunks chunks{extent, parallel_chunk_bytes};
  thread_pool.for_each(chunks.size(), [&](std::size_t index) {
    const CopyChunk chunk = chunks[index];
    if (triangle.is_whole()) return copy(chunk);
    for (std::uint64_t line = 0; line < chunk.extent.line_count; ++line)
      copy(triangle.trim({chunk.first_line + line, chunk.first_byte, {chunk.extent.line_bytes}}));
  });
}

}  // namespace offramp
