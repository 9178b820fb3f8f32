// A stream's transfers through the staging ring, for a device whose memory is not mapped.
#include "runtime/stream.hpp"
#include "runtime/timeline.hpp"

namespace offramp {
namespace {

Copy make_staged_copy(const Copy& copy, const CopyChunk& chunk, Location slot) {
  return {copy.direction,          slot,
          chunk.extent.line_bytes, copy.device.offset_by(chunk.get_offset(copy.device_pitch)),
          copy.device_pitch,       chunk.extent.line_bytes,
          chunk.extent.line_count};
}

/// A triangle is cut into at least 8 rectangles, unless it is small.
std::vector<CopyChunk> list_chunks(const Copy& copy, Triangle triangle, std::uint64_t max_bytes) {
  const Extent extent{copy.line_bytes, copy.line_count};
  if (!triangle.is_whole()) max_bytes = std::min(max_bytes, std::max(extent.get_bytes() / 8, MiB));
  const CopyChunks rectangles{extent, max_bytes};
  std::vector<CopyChunk> chunks;
  for (std::size_t index = 0; index < rectangles.size(); ++index) {
    if (const CopyChunk chunk = triangle.trim(rectangles[index]); chunk.extent.line_bytes > 0)
      chunks.push_back(chunk);
  }
  return chunks;
}

}  // namespace

void Stream::stage_upload(const Copy& copy, Triangle triangle) {
  StagingRing& ring = context_.get_staging_ring();
  for (const CopyChunk& chunk : list_chunks(copy, triangle, ring.get_slot_bytes())) {
    StagingRing::Slot slot = ring.acquire();
    copy_on_host(slot.data(), chunk.extent.line_bytes,
                 copy.host.get_pointer() + chunk.get_offset(copy.host_pitch), copy.host_pitch,
                 chunk.extent, triangle.get_relative_to(chunk), ring.fits_in_cache());
    send(make_staged_copy(copy, chunk, slot.get_location()));
    slot.record_use(timeline_->get_queue(), last_sequence_number_);
  }
}

void Stream::stage_download(const Copy& copy, Triangle triangle) {
  StagingRing& ring = context_.get_staging_ring();
  constexpr std::size_t max_chunks_in_flight = 3;  // keeps the bus busy during each host copy
  const std::vector<CopyChunk> chunks = list_chunks(copy, triangle, ring.get_slot_bytes());
  std::deque<StagingRing::Slot> in_flight;
  for (std::size_t requested = 0, index = 0; index < chunks.size(); ++index) {
    for (; requested < chunks.size() && in_flight.size() < max_chunks_in_flight; ++requested) {
      auto slot = in_flight.empty() ? ring.acquire() : ring.try_acquire();
      if (!slot) break;
      send(make_staged_copy(copy, chunks[requested], slot->get_location()));
      in_flight.emplace_back(std::move(*slot))
          .record_use(timeline_->get_queue(), last_sequence_number_);
    }
    const CopyChunk chunk = chunks[index];
    in_flight.front().wait();
    copy_on_host(copy.host.get_pointer() + chunk.get_offset(copy.host_pitch), copy.host_pitch,
                 in_flight.front().data(), chunk.extent.line_bytes, chunk.extent,
                 triangle.get_relative_to(chunk));
    in_flight.pop_front();
  }
}

}  // namespace offramp
