// A device's copy of a range of host memory, and the proof that each block of it is current.
#pragma once

#include <array>
#include <vector>

#include "base/hash.hpp"
#include "runtime/stream.hpp"

namespace offramp {

/// The layout is the host's, so it serves any submatrix, transpose or leading dimension. An address
/// has the same alignment in every mirror, because a library's choice of kernel can depend on it.
/// One call uses it at a time, and must destroy it if an enqueued upload may have failed.
class Mirror {
 public:
  /// The unit of proof. Only a block that lies wholly in an operand can be read or tracked.
  static constexpr std::uint64_t block_bytes = 32 * KiB;
  static constexpr std::uint64_t alignment = 256;

  static std::uint64_t get_buffer_bytes(ByteRange range) { return range.size() + (2 * alignment); }

  Mirror(Context& context, ByteRange host_range);
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror() { stop_tracking(); }

  Region get_region(const std::byte* address, std::uint64_t pitch) const {
    return {*memory,
            reinterpret_cast<std::uint64_t>(address) - (range.begin / alignment * alignment),
            pitch};
  }

  /// Before a call's first `add_input`.
  void begin_call();

  /// Makes `operand` usable by `update`, and finds what has been written in it.
  void add_input(ByteRange operand, bool should_track);

  /// Enqueues uploads of all in `part` of `operand` that is not proved to be current.
  void update(Stream& stream, ByteRange operand, ByteRange part);

  /// Gives up the contents of `part`, without reading host memory.
  void invalidate(ByteRange part);

  /// Records that `part` is now equal on both sides. Nothing else may be writing to it.
  void validate(ByteRange part);

  const ByteRange range;
  Pool::Block memory;  ///< null while the pool retains it

 private:
  enum BlockFlag : std::uint8_t {
    has_hash = 1,      ///< of the device's copy
    is_protected = 2,  ///< no write has been found since its pages were protected
    is_proved = 4,     ///< the copy was current at some time since then
    is_updated = 8,    ///< in this call
  };

  using BlockRange = ByteRange;  ///< of indices

  /// Returns the blocks that overlap `part`, or that lie wholly in it.
  BlockRange get_outer_blocks(ByteRange part) const;
  BlockRange get_inner_blocks(ByteRange part) const;
  ByteRange get_addresses(BlockRange blocks) const;
  std::span<std::uint8_t> get_flags(BlockRange blocks);

  void apply_writes(BlockRange blocks);
  void stop_tracking();
  void hash_blocks(const std::byte* data, BlockRange blocks);
  void upload_blocks(Stream& stream, BlockRange blocks);

  Context& context_;
  std::vector<std::uint8_t> flags_;
  std::vector<Hash> hashes_;
  std::vector<ByteRange> uploaded_edges_;  ///< in this call
  bool is_tracked_ = false;
  int rewrite_count_ = 0;
  int clean_call_count_ = 0;
};

}  // namespace offramp
