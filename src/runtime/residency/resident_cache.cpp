#include "runtime/residency/resident_cache.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp {

ResidentCache::Lease::Lease(ResidentCache& cache, std::span<const ResidentRequest> requests)
    : cache_{cache} {
  entries_.reserve(requests.size());
  try {
    for (const ResidentRequest& request : requests) add_operand(request);
  } catch (...) {
    release_mirrors();
    throw;
  }
}

std::optional<Region> ResidentCache::Lease::find_input(Stream& stream, const std::byte* start,
                                                       std::uint64_t pitch, Extent extent) {
  const ByteRange part = extent.get_span(start, pitch);
  for (const auto& [range, mirror, is_output] : operands_) {
    if (is_output || !range.contains(part)) continue;
    mirror->update(stream, range, part);
    return mirror->get_region(start, pitch);
  }
  return std::nullopt;
}

std::optional<Region> ResidentCache::Lease::find_output(const std::byte* start,
                                                        std::uint64_t pitch) const {
  for (const auto& [range, mirror, is_output] : operands_) {
    if (is_output && range.contains(Extent{1}.get_span(start, 0)))
      return mirror->get_region(start, pitch);
  }
  return std::nullopt;
}

void ResidentCache::Lease::commit() {
  for (const auto& [range, mirror, is_output] : operands_) {
    if (is_output) mirror->validate(range);
  }
  is_committed_ = true;
}

void ResidentCache::Lease::add_operand(const ResidentRequest& request) {
  using enum ResidentRequest::Use;
  const auto leased = std::ranges::find_if(
      entries_, [&](const Entry* entry) { return entry->mirror->range.contains(request.range); });
  Mirror* mirror = nullptr;
  if (leased != entries_.end()) {
    mirror = (*leased)->mirror.get();
  } else if (Entry* entry = cache_.acquire_entry(request.range, request.use != reuse)) {
    mirror = entries_.emplace_back(entry)->mirror.get();
    mirror->begin_call();
  } else if (request.use == required) {
    mirror = temporary_mirrors_.emplace_back(cache_.try_create_mirror(request.range)).get();
    if (mirror == nullptr)
      fail(ErrorCode::out_of_memory, "cannot allocate {}", format_bytes(request.range.size()));
  } else {
    return;
  }
  operands_.push_back({request.range, mirror, request.use == output});
  if (request.use == output) return;
  if (request.is_rewritten) mirror->invalidate(request.range);
  mirror->add_input(request.range, request.should_track && temporary_mirrors_.empty());
}

void ResidentCache::Lease::release_mirrors() noexcept {
  if (entries_.empty()) return;
  const std::lock_guard lock{cache_.mutex_};
  for (Entry* entry : entries_) {
    if (is_committed_) {
      entry->retained_id =
          cache_.context_.get_device_pool().retain_block(std::move(entry->mirror->memory));
    } else {
      cache_.entries_.remove_if([&](const Entry& other) { return &other == entry; });
    }
  }
}

ResidentCache::Entry* ResidentCache::acquire_entry(ByteRange range, bool may_create) {
  Pool& pool = context_.get_device_pool();
  const std::lock_guard lock{mutex_};
  entries_.remove_if([&](const Entry& entry) {
    return entry.retained_id != 0 && !pool.is_retained(entry.retained_id);
  });
  ByteRange merged = range;
  for (Entry& entry : entries_) {
    if (!entry.mirror->range.overlaps(range)) continue;
    if (entry.retained_id == 0) return nullptr;
    merged = merged.extend_to(entry.mirror->range);
    if (!entry.mirror->range.contains(range)) continue;
    entry.mirror->memory = pool.reclaim_block(entry.retained_id);
    if (entry.mirror->memory) {
      entry.retained_id = 0;
      return &entry;
    }
  }
  if (!may_create) return nullptr;

  entries_.remove_if([&](const Entry& entry) {
    if (!entry.mirror->range.overlaps(range)) return false;
    pool.reclaim_block(entry.retained_id);
    return true;
  });
  // So that windows into one array come to share a mirror, instead of replacing each other's.
  auto mirror = try_create_mirror(merged.size() <= 2 * range.size() ? merged : range);
  return mirror ? &entries_.emplace_back(std::move(mirror)) : nullptr;
}

std::unique_ptr<Mirror> ResidentCache::try_create_mirror(ByteRange range) {
  Pool::Block memory =
      context_.get_device_pool().try_acquire_block(Mirror::get_buffer_bytes(range));
  if (!memory) return nullptr;
  auto mirror = std::make_unique<Mirror>(context_, range);
  mirror->memory = std::move(memory);
  return mirror;
}

}  // namespace offramp
