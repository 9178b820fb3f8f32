// Chooses a call's tile sizes, and how many tiles of each operand the device caches.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "base/units.hpp"
#include "calls/blas_call.hpp"

namespace offramp {

struct TilingLimits {
  bool shares_host = false;               ///< as in DeviceInfo
  std::uint64_t device_bytes = 0;         ///< for all tiles together
  std::uint64_t result_buffer_bytes = 0;  ///< for downloads of finished tiles
  int device_count = 1;
  std::int64_t max_tile_size = 0;  ///< 0 selects the size automatically
  bool compiles_for_host = false;  ///< as in DeviceInfo
  bool packs_operands = false;     ///< as in DeviceInfo, for any of the devices
};

/// Equal-size regions of device memory for one operand's tiles.
struct TileSlots {
  std::int64_t leading_dimension = 1;
  std::uint64_t slot_bytes = 0;
  std::int64_t count = 0;
  std::int64_t tile_count = 0;  ///< in the whole operand

  std::uint64_t get_bytes() const { return slot_bytes * count; }
};

struct Tiling {
  std::int64_t rows = 0;  ///< of a tile of C
  std::int64_t columns = 0;
  std::int64_t depth = 0;   ///< of one step's sums
  std::int64_t window = 1;  ///< tiles of C in flight at once
  std::array<TileSlots, all_operands.size()> slots;
  std::uint64_t workspace_bytes = 0;  ///< on the device, before the slots

  const TileSlots& get_slots(Operand operand) const {
    return slots[static_cast<std::size_t>(operand)];
  }
  TileSlots& get_slots(Operand operand) { return slots[static_cast<std::size_t>(operand)]; }

  std::uint64_t get_device_bytes() const;
  std::uint64_t get_result_buffer_bytes() const {
    return get_slots(Operand::c).slot_bytes * window;
  }
};

/// Depends only on its arguments, so that sums are split identically on every run. Throws
/// `out_of_memory` if even the smallest tiles do not fit.
Tiling choose_tiling(const BlasCall& call, const TilingLimits& limits);

/// Returns a tiling that needs at most half the device memory of `tiling` and splits sums
/// identically, or nullopt if its tiles would be too small to amortize offloading.
std::optional<Tiling> halve_tiling(const BlasCall& call, const Tiling& tiling, TilingLimits limits);

}  // namespace offramp
