// The host side of a device's heap; include/offramp/heap.hpp is the kernel side.
#pragma once

#include <map>
#include <mutex>
#include <offramp/detail/abi.hpp>
#include <set>

#include "runtime/arena.hpp"

namespace offramp {

class DeviceHeap {
 public:
  explicit DeviceHeap(Arena& arena) : arena_{arena} {}

  /// Passes the heap and the small blocks that the host has released to a launch's `channel`. The
  /// first call initializes the heap through `stream`.
  void attach_to_channel(abi::Channel& channel, Stream& stream);

  /// Returns the address of a segment of small blocks. Concurrent launches get the same segment.
  std::uint64_t get_segment(std::uint64_t table, std::uint64_t index, std::uint64_t bytes);

  std::uint64_t allocate(std::uint64_t bytes);
  void free(std::uint64_t address);

  /// Takes ownership of a block that a kernel allocated. Throws `bad_argument` if there is none.
  std::shared_ptr<Allocation> adopt(std::uint64_t address, std::uint64_t bytes);

 private:
  struct Segment {
    std::shared_ptr<Allocation> memory;
    std::uint64_t block_bytes;
  };

  Arena& arena_;
  std::mutex mutex_;
  std::shared_ptr<Allocation> state_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> segment_addresses_;
  std::map<std::uint64_t, Segment> segments_;  // by end address
  std::map<std::uint64_t, std::shared_ptr<Allocation>> large_blocks_;

  /// Shared with adopted blocks, which may be reclaimed after the heap is destroyed.
  struct AdoptedBlocks {
    std::mutex mutex;
    std::set<std::uint64_t> addresses;
    std::vector<abi::Array> released;
  };
  std::shared_ptr<AdoptedBlocks> adopted_ = std::make_shared<AdoptedBlocks>();
};

}  // namespace offramp
