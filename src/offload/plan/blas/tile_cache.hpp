// Tracks which tiles of one operand are on the device during a call.
#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>

#include "offload/plan/blas/tiling.hpp"
#include "runtime/stream.hpp"

namespace offramp {

class TileCache {
 public:
  struct Slot {
    std::uint64_t offset;            ///< in the call's block of device memory
    std::uint64_t tile_address = 0;  ///< host address of the tile's first element
    Event last_use;
    bool is_uncommitted = false;  ///< holds a result that is not yet committed
  };

  struct LookupResult {
    Slot& slot;
    bool is_resident;
  };

  TileCache(const TileSlots& slots, std::uint64_t offset) : slots_{slots}, first_offset_{offset} {}

  /// Returns the slot of `tile`. On a miss in a full cache, evicts the least recently used tile.
  LookupResult find_or_insert(const Matrix& tile);

  std::int64_t get_leading_dimension() const { return slots_.leading_dimension; }

 private:
  TileSlots slots_;
  std::uint64_t first_offset_;
  std::list<Slot> lru_slots_;
  std::unordered_map<std::uint64_t, std::list<Slot>::iterator> slots_by_address_;
};

}  // namespace offramp
