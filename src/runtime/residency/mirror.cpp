#include "runtime/residency/mirror.hpp"

#include <algorithm>

namespace offramp {
namespace {

/// The first write to a protected page takes ten times as long, so tracking ends after this many
/// calls that find much of an operand written, unless enough others lie between them.
constexpr int max_rewrite_count = 2;
constexpr int min_clean_call_count = 8;

Hash hash_block(const std::byte* data) { return hash_bytes({data, Mirror::block_bytes}); }

}  // namespace

Mirror::Mirror(Context& context, ByteRange host_range)
    : range{host_range},
      context_{context},
      flags_(get_outer_blocks(range).size()),
      hashes_(flags_.size()) {}

void Mirror::begin_call() {
  for (std::uint8_t& flags : flags_) flags &= ~is_updated;
  uploaded_edges_.clear();
}

void Mirror::add_input(ByteRange operand, bool should_track) {
  const BlockRange blocks = get_inner_blocks(operand);
  if (blocks.empty()) return;
  if (is_tracked_) apply_writes(blocks);
  const std::size_t unprotected_count = std::ranges::count_if(
      get_flags(blocks), [](std::uint8_t flags) { return (flags & is_protected) == 0; });
  // A few blocks are hashed in less time than it takes to protect them again.
  if (!should_track || rewrite_count_ >= max_rewrite_count ||
      32 * unprotected_count <= blocks.size())
    return;
  // This erases the record of writes that other threads have just made beside the operand's own
  // elements, so every block needs a new proof.
  is_tracked_ = true;
  const bool has_succeeded = context_.get_write_tracker().protect(this, get_addresses(blocks));
  for (std::uint8_t& flags : get_flags(blocks)) flags = (flags & has_hash) | is_protected;
  if (has_succeeded) return;
  rewrite_count_ = max_rewrite_count;
  stop_tracking();
}

void Mirror::update(Stream& stream, ByteRange operand, ByteRange part) {
  const BlockRange inner = get_inner_blocks(operand);
  const BlockRange blocks = get_outer_blocks(part);
  std::vector<std::uint64_t> unproved;
  std::uint64_t tracked_count = 0;
  for (std::uint64_t index = blocks.begin; index < blocks.end; ++index) {
    std::uint8_t& flags = flags_[index];
    if (!inner.contains({index, index + 1})) {
      if ((flags & is_updated) != 0) continue;  // as an inner block of another operand
      const ByteRange edge = get_addresses({index, index + 1}).intersect(operand);
      if (std::ranges::contains(uploaded_edges_, edge)) continue;
      uploaded_edges_.push_back(edge);
      stream.upload(get_region(edge.data(), 0), edge.data(), 0, {edge.size()});
      flags = 0;
    } else if ((flags & is_updated) == 0) {
      flags |= is_updated;
      (flags & is_proved) != 0 ? void(++tracked_count) : unproved.push_back(index);
    }
  }

  context_.get_thread_pool().for_each(unproved.size(), [&](std::size_t item) {
    const std::uint64_t index = unproved[item];
    if ((flags_[index] & has_hash) != 0 &&
        hash_block(get_addresses({index, index + 1}).data()) != hashes_[index])
      flags_[index] &= ~has_hash;
  });
  std::uint64_t hashed_count = 0;
  BlockRange stale;
  for (const std::uint64_t index : unproved) {
    std::uint8_t& flags = flags_[index];
    if ((flags & has_hash) != 0) {
      ++hashed_count;
    } else if (index == stale.end) {
      ++stale.end;
    } else {
      upload_blocks(stream, std::exchange(stale, {index, index + 1}));
    }
    flags |= has_hash | ((flags & is_protected) != 0 ? is_proved : 0);
  }
  upload_blocks(stream, stale);
  context_.get_counters().bytes_reused_by_tracking += tracked_count * block_bytes;
  context_.get_counters().bytes_reused_by_hash += hashed_count * block_bytes;
}

void Mirror::invalidate(ByteRange part) {
  for (std::uint8_t& flags : get_flags(get_outer_blocks(part))) flags &= is_protected;
}

void Mirror::validate(ByteRange part) {
  invalidate(part);
  const BlockRange blocks = get_inner_blocks(part);
  hash_blocks(get_addresses(blocks).data(), blocks);
  for (std::uint8_t& flags : get_flags(blocks)) flags |= has_hash;
}

Mirror::BlockRange Mirror::get_outer_blocks(ByteRange part) const {
  const std::uint64_t first = range.begin / block_bytes;
  return {(part.begin / block_bytes) - first, divide_up(part.end, block_bytes) - first};
}

Mirror::BlockRange Mirror::get_inner_blocks(ByteRange part) const {
  const std::uint64_t first = range.begin / block_bytes;
  return {divide_up(part.begin, block_bytes) - first, (part.end / block_bytes) - first};
}

ByteRange Mirror::get_addresses(BlockRange blocks) const {
  const std::uint64_t first = range.begin / block_bytes;
  return {(first + blocks.begin) * block_bytes, (first + blocks.end) * block_bytes};
}

std::span<std::uint8_t> Mirror::get_flags(BlockRange blocks) {
  return std::span{flags_}.subspan(blocks.begin, blocks.size());
}

void Mirror::apply_writes(BlockRange blocks) {
  const auto writes = context_.get_write_tracker().find_writes(this, get_addresses(blocks));
  std::uint64_t written_count = writes ? 0 : blocks.size();
  for (const ByteRange written : writes.value_or(std::vector<ByteRange>{})) {
    for (std::uint8_t& flags : get_flags(get_outer_blocks(written))) {
      written_count += (flags & is_protected) != 0 ? 1 : 0;
      flags &= has_hash;
    }
  }
  if (32 * written_count > blocks.size()) {
    ++rewrite_count_;
    clean_call_count_ = 0;
  } else if (++clean_call_count_ == min_clean_call_count) {
    rewrite_count_ = 0;
  }
  if (!writes || rewrite_count_ >= max_rewrite_count) stop_tracking();
}

void Mirror::stop_tracking() {
  if (!std::exchange(is_tracked_, false)) return;
  context_.get_write_tracker().release(this);
  for (std::uint8_t& flags : flags_) flags &= has_hash;
}

void Mirror::hash_blocks(const std::byte* data, BlockRange blocks) {
  context_.get_thread_pool().for_each(blocks.size(), [&](std::size_t item) {
    hashes_[blocks.begin + item] = hash_block(data + (item * block_bytes));
  });
}

// The hash is that of the copy, because other threads may be writing between an operand's columns.
void Mirror::upload_blocks(Stream& stream, BlockRange blocks) {
  const std::uint64_t max_count = context_.get_staging_ring().get_slot_bytes() / block_bytes;
  for (std::uint64_t first = blocks.begin; first < blocks.end; first += max_count) {
    const BlockRange chunk = blocks.intersect({first, first + max_count});
    const ByteRange source = get_addresses(chunk);
    stream.upload_and_inspect(get_region(source.data(), 0), source.data(), source.size(),
                              [this, chunk](const std::byte* copy) { hash_blocks(copy, chunk); });
  }
}

}  // namespace offramp
