// Entry points for transfers.
#include "frontends/api/runtime.hpp"

using namespace offramp;
using namespace offramp::api;

namespace {

struct CopyShape {
  std::uint64_t line_bytes;
  std::uint64_t lines;
  std::uint64_t planes;
};

/// The validated source or destination of a copy.
struct Endpoint {
  std::shared_ptr<OpenDevice> device;  // null for host memory
  DeviceRange range;
  std::byte* host = nullptr;
  std::uint64_t line_pitch = 0;
  std::uint64_t plane_pitch = 0;

  Region get_region(std::uint64_t plane) const {
    return range.allocation->get_region(range.offset + (plane * plane_pitch), line_pitch);
  }
  std::byte* get_host_pointer(std::uint64_t plane) const { return host + (plane * plane_pitch); }
};

/// Returns the byte span of `count` parts of `bytes` each, `pitch` apart.
std::uint64_t compute_span(std::uint64_t count, std::uint64_t pitch, std::uint64_t bytes) {
  if (count > 1 && pitch < bytes) {
    fail(ErrorCode::bad_argument, "a pitch of {} is less than the {} bytes that it spans", pitch,
         bytes);
  }
  const __uint128_t total = (__uint128_t{count - 1} * pitch) + bytes;
  if (total >> 62 != 0)
    fail(ErrorCode::bad_argument, "the size of a copy overflows: count={}, pitch={}, bytes={}",
         count, pitch, bytes);
  return static_cast<std::uint64_t>(total);
}

Endpoint resolve_endpoint(Runtime& runtime, const OpenStream& open, const offramp_place& location,
                          const CopyShape& shape) {
  Endpoint endpoint{.line_pitch =
                        location.line_pitch != 0 ? location.line_pitch : shape.line_bytes};
  const std::uint64_t plane_bytes =
      compute_span(shape.lines, endpoint.line_pitch, shape.line_bytes);
  endpoint.plane_pitch =
      location.plane_pitch != 0 ? location.plane_pitch : endpoint.line_pitch * shape.lines;
  const std::uint64_t bytes = compute_span(shape.planes, endpoint.plane_pitch, plane_bytes);

  if (location.buffer != 0) {
    const OpenBuffer buffer = runtime.handles.get_buffer(location.buffer);
    endpoint.device = buffer.device;
    endpoint.range = buffer.range.get_subrange(location.offset, bytes);
    return endpoint;
  }
  check_host_range(location.host, location.offset);
  endpoint.host = static_cast<std::byte*>(const_cast<void*>(location.host)) + location.offset;
  check_host_range(endpoint.host, bytes);
  if (location.mapped != 0) {
    endpoint.device = open.device;
    endpoint.range = open.device->mappings.at(endpoint.host, bytes);
  }
  return endpoint;
}

/// Merges dimensions that are contiguous in both endpoints.
void merge_dimensions(CopyShape& shape, Endpoint& to, Endpoint& from) {
  const auto join_lines = [&] {
    if (shape.lines != 1 &&
        (to.line_pitch != shape.line_bytes || from.line_pitch != shape.line_bytes))
      return;
    shape = {shape.line_bytes * shape.lines, shape.planes, 1};
    for (Endpoint* endpoint : {&to, &from}) endpoint->line_pitch = endpoint->plane_pitch;
  };
  join_lines();
  if (to.plane_pitch == to.line_pitch * shape.lines &&
      from.plane_pitch == from.line_pitch * shape.lines) {
    shape = {shape.line_bytes, shape.lines * shape.planes, 1};
  }
  join_lines();
}

/// Only blocks with equal pitches are cheap to prove disjoint; others must have disjoint ranges.
bool may_overlap(const Endpoint& to, const Endpoint& from, const CopyShape& shape) {
  const auto [first, second] = std::minmax(to.range.offset, from.range.offset);
  const Endpoint& earlier = first == to.range.offset ? to : from;
  if (to.range.allocation != from.range.allocation || second - first >= earlier.range.bytes)
    return false;
  if (to.line_pitch != from.line_pitch || to.plane_pitch != from.plane_pitch) return true;
  const auto is_disjoint = [distance = second - first](std::uint64_t pitch, std::uint64_t width) {
    return pitch > 0 && distance % pitch >= width && distance % pitch + width <= pitch;
  };
  const bool lines_are_regular = shape.planes == 1 || to.plane_pitch % to.line_pitch == 0;
  const bool lines_are_disjoint = lines_are_regular && is_disjoint(to.line_pitch, shape.line_bytes);
  const bool planes_are_disjoint =
      shape.planes > 1 &&
      is_disjoint(to.plane_pitch, compute_span(shape.lines, to.line_pitch, shape.line_bytes));
  return !lines_are_disjoint && !planes_are_disjoint;
}

/// Uses both devices' helper streams, and a staging buffer unless one endpoint is host-accessible.
void copy_between_devices(const Endpoint& to, const Endpoint& from, std::uint64_t plane,
                          Extent extent) {
  const Region target = to.get_region(plane);
  const Region source = from.get_region(plane);
  Stream& sender = from.device->helper_stream;
  Stream& receiver = to.device->helper_stream;
  if (std::byte* mapped = source.buffer.get_host_pointer()) {
    return void(receiver.upload(target, mapped + source.offset, source.pitch, extent).wait());
  }
  if (std::byte* mapped = target.buffer.get_host_pointer()) {
    return void(sender.download(mapped + target.offset, target.pitch, source, extent).wait());
  }
  const std::uint64_t max_chunk_bytes = std::min(32 * MiB, extent.get_bytes());
  const auto staging = std::make_unique_for_overwrite<std::byte[]>(2 * max_chunk_bytes);
  const CopyChunks chunks{extent, max_chunk_bytes};
  Event uploaded;
  try {
    for (std::size_t index = 0; index < chunks.size(); ++index) {
      const CopyChunk chunk = chunks[index];
      const auto get_chunk_region = [&](const Region& whole) {
        return Region{whole.buffer, whole.offset + chunk.get_offset(whole.pitch), whole.pitch};
      };
      std::byte* slot = &staging[index % 2 * max_chunk_bytes];
      sender.download(slot, chunk.extent.line_bytes, get_chunk_region(source), chunk.extent).wait();
      uploaded.wait();
      uploaded =
          receiver.upload(get_chunk_region(target), slot, chunk.extent.line_bytes, chunk.extent);
    }
  } catch (const Error&) {
    uploaded.wait_for_end();
    throw;
  }
  uploaded.wait();
}

Event copy_plane(Stream& stream, const Endpoint& to, const Endpoint& from, std::uint64_t plane,
                 Extent extent) {
  if (!from.device)
    return stream.upload(to.get_region(plane), from.get_host_pointer(plane), from.line_pitch,
                         extent);
  if (!to.device)
    return stream.download(to.get_host_pointer(plane), to.line_pitch, from.get_region(plane),
                           extent);
  if (to.device == from.device)
    return stream.copy(to.get_region(plane), from.get_region(plane), extent);
  return stream.enqueue_host_task([=] { copy_between_devices(to, from, plane, extent); });
}

}  // namespace

offramp_status offramp_copy(offramp_stream stream, const offramp_place* to,
                            const offramp_place* from, size_t line_bytes, size_t lines,
                            size_t planes, offramp_event* done) {
  return catch_as_status([&](Runtime& runtime) {
    const auto open = runtime.handles.get_stream(stream);
    if (line_bytes == 0 || lines == 0 || planes == 0)
      return set_event(done, stream, open->stream.record().get_step());
    CopyShape shape{line_bytes, lines, planes};
    Endpoint target = resolve_endpoint(runtime, *open, require_non_null(to, "to"), shape);
    Endpoint source = resolve_endpoint(runtime, *open, require_non_null(from, "from"), shape);
    if (target.device != open->device && source.device != open->device) {
      fail(ErrorCode::bad_argument, "neither 'to' nor 'from' is on the stream's device, {}",
           open->device->name.to_string());
    }
    merge_dimensions(shape, target, source);
    if (target.device == source.device && may_overlap(target, source, shape)) {
      fail(ErrorCode::bad_argument, "'to' (offset {}) and 'from' (offset {}) overlap", to->offset,
           from->offset);
    }

    Event last;
    for (std::uint64_t plane = 0; plane < shape.planes; ++plane) {
      last = copy_plane(open->stream, target, source, plane, {shape.line_bytes, shape.lines});
    }
    const bool uses_host = !target.device || !source.device;
    if (uses_host) open->record_host_work(last);
    for (const Endpoint* endpoint : {&target, &source}) {
      if (endpoint->device)
        endpoint->range.allocation->record_transfer(open->stream, uses_host ? last : Event{});
    }
    set_event(done, stream, last.get_step());
  });
}

offramp_status offramp_upload(offramp_stream stream, const void* host, size_t bytes,
                              offramp_event* done) {
  const offramp_place to{.host = host, .mapped = 1};
  const offramp_place from{.host = host};
  return offramp_copy(stream, &to, &from, bytes, 1, 1, done);
}

offramp_status offramp_download(offramp_stream stream, void* host, size_t bytes,
                                offramp_event* done) {
  const offramp_place to{.host = host};
  const offramp_place from{.host = host, .mapped = 1};
  return offramp_copy(stream, &to, &from, bytes, 1, 1, done);
}
