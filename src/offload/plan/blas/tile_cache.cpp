#include "offload/plan/blas/tile_cache.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace offramp {

TileCache::LookupResult TileCache::find_or_insert(const Matrix& tile) {
  const auto [entry, is_new] = slots_by_address_.try_emplace(tile.start.get_address());
  auto& slot = entry->second;
  if (is_new && std::ssize(lru_slots_) < slots_.count) {
    slot = lru_slots_.insert(lru_slots_.end(),
                             {first_offset_ + (lru_slots_.size() * slots_.slot_bytes)});
  } else if (is_new) {
    slot = std::ranges::find(lru_slots_, false, &Slot::is_uncommitted);
    if (slot == lru_slots_.end())
      fail(ErrorCode::bad_argument, "all {} tile slots are uncommitted", slots_.count);
    slots_by_address_.erase(slot->tile_address);
  }
  slot->tile_address = entry->first;
  lru_slots_.splice(lru_slots_.end(), lru_slots_, slot);
  return {*slot, !is_new};
}

}  // namespace offramp
