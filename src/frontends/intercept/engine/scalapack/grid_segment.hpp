// The shared memory in which the ranks of a grid assemble their matrices.
#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "base/shared_memory.hpp"
#include "runtime/memory_usage_table.hpp"

namespace offramp {

class GridSegment {
 public:
  /// Creates the root's segment, and offers it to `peer_count` ranks under a random token. Throws
  /// `out_of_memory` unless the host has `bytes` to spare.
  GridSegment(MemoryUsageTable& memory_usage, std::uint64_t bytes, int peer_count);

  /// Maps the root's segment. Throws if that is on another node.
  explicit GridSegment(std::uint64_t token);

  ~GridSegment() { stop_offering(); }

  std::uint64_t get_token() const { return token_; }
  SharedMemory& get_memory() { return *memory_; }  // NOLINT(bugprone-unchecked-optional-access)
  void stop_offering() { is_offered_ = false; }

  /// Records that the system's counters now show the segment's pages.
  void mark_populated();

 private:
  struct CloseEntry {
    void operator()(MemoryUsageEntry* entry) const { entry->is_open = false; }
  };

  std::uint64_t token_;
  std::unique_ptr<MemoryUsageEntry, CloseEntry> reservation_;  ///< only on the root
  std::optional<SharedMemory> memory_;
  std::atomic<bool> is_offered_ = true;
  std::jthread server_;
};

}  // namespace offramp
