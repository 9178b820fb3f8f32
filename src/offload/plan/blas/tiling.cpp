#include "offload/plan/blas/tiling.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "device/packing.hpp"
#include "offload/plan/padding.hpp"

namespace offramp {
namespace {

struct PreferredTileSize {
  std::int64_t edge;
  std::int64_t depth;
};

PreferredTileSize get_preferred_tile_size(const BlasCall& call, const TilingLimits& limits) {
  if (limits.max_tile_size > 0) return {limits.max_tile_size, limits.max_tile_size};
  const std::int64_t max_dimension = std::max(get_output_rows(call), call.n);
  // A CPU's BLAS does its own blocking best: shallower steps measured up to 8% slower. A GPU needs
  // several tiles of C, so that transfers overlap with compute. On the host's cores nothing
  // overlaps, even if the device has separate memory.
  PreferredTileSize preferred =
      limits.shares_host || limits.compiles_for_host
          ? PreferredTileSize{4096, 4096}
          : PreferredTileSize{std::clamp<std::int64_t>(max_dimension / 4, 768, 2048), 2048};
  if (limits.device_count > 1) {
    const auto size_per_device =
        divide_up<std::int64_t>(max_dimension, std::int64_t{2} * limits.device_count);
    preferred.edge = std::clamp<std::int64_t>(size_per_device, 256, preferred.edge);
  }
  return preferred;
}

/// Returns the size that splits `length` into equal tiles, none much above `limit`.
std::int64_t get_even_tile_size(std::int64_t length, std::int64_t limit) {
  const std::int64_t tile_size = divide_up(length, divide_up(length, limit));
  return std::min(length, limit >= 256 ? round_up<std::int64_t>(tile_size, 16) : tile_size);
}

void choose_tile_sizes(const BlasCall& call, PreferredTileSize preferred, bool may_stretch,
                       Tiling& tiling) {
  const std::int64_t m = get_output_rows(call);
  const std::int64_t n = call.n;
  const std::int64_t k = get_depth(call);
  const bool has_side = call.get_form() == Form::symmetric || call.get_form() == Form::triangular;

  // If the other dimensions are small, a tile grows along the long one to amortize its launch.
  const auto choose_size = [&](std::int64_t length, std::int64_t limit, std::int64_t other_size) {
    const std::int64_t stretched =
        preferred.edge * preferred.depth / 8 / std::min(other_size, preferred.edge);
    return get_even_tile_size(length, may_stretch ? std::max(limit, stretched) : limit);
  };
  tiling.rows = choose_size(m, preferred.edge, std::max(n, k));
  tiling.columns = choose_size(n, preferred.edge, std::max(m, k));
  tiling.depth = choose_size(k, preferred.depth, std::max(m, n));
  if (has_side) tiling.depth = call.side == Side::left ? tiling.rows : tiling.columns;
}

void compute_slot_layout(const BlasCall& call, bool packs_operands, Tiling& tiling) {
  BlasCall tile = call;
  tile.m = tiling.rows;
  tile.n = tiling.columns;
  tile.k = tiling.depth;
  tiling.workspace_bytes = packs_operands ? packing::get_workspace_bytes(tile) : 0;
  const std::int64_t element_bytes = call.get_element_bytes();
  for (const Operand operand : all_operands) {
    const Shape whole = get_shape(call, operand);
    const Shape part = get_shape(tile, operand);
    if (whole.empty()) continue;
    TileSlots& slots = tiling.get_slots(operand);
    slots.leading_dimension = pad_leading_dimension(part.rows, element_bytes);
    slots.slot_bytes =
        round_up<std::int64_t>(slots.leading_dimension * part.columns * element_bytes, 256);
    const std::int64_t row_tile_count = divide_up(whole.rows, part.rows);
    const std::int64_t column_tile_count = divide_up(whole.columns, part.columns);
    slots.tile_count = whole.part == Part::full ? row_tile_count * column_tile_count
                                                : row_tile_count * (row_tile_count + 1) / 2;
  }
}

void assign_min_slots(const BlasCall& call, bool overlaps, Tiling& tiling) {
  const std::int64_t in_flight = overlaps ? 2 : 1;
  const auto assign_slots = [&](Operand operand, std::int64_t count) {
    tiling.get_slots(operand).count = std::min(count, tiling.get_slots(operand).tile_count);
  };
  // A step of syrk reads two tiles of A, and a step of trsm reads one of C.
  const bool reads_a_twice = call.get_form() == Form::rank_update &&
                             tiling.get_slots(Operand::b).tile_count == 0 &&
                             tiling.get_slots(Operand::c).tile_count > 1;
  assign_slots(Operand::a, in_flight * (reads_a_twice ? 2 : 1));
  assign_slots(Operand::b, in_flight);
  assign_slots(Operand::c, in_flight + (call.get_form() == Form::triangular ? 1 : 0));
  tiling.window = std::min(in_flight, tiling.get_slots(Operand::c).tile_count);
}

// Extra slots cache tiles that are read again, and allow uploading further ahead.
void assign_spare_slots(const BlasCall& call, const TilingLimits& limits, Tiling& tiling) {
  const std::int64_t row_tile_count = divide_up(get_output_rows(call), tiling.rows);
  const std::int64_t column_tile_count = divide_up(call.n, tiling.columns);
  const bool on_right = call.side == Side::right;
  const std::int64_t prefetch_count = limits.shares_host ? 0 : 4;
  TileSlots& output = tiling.get_slots(Operand::c);

  const std::int64_t bound_tile_count = on_right ? column_tile_count : row_tile_count;
  const std::int64_t free_tile_count = on_right ? row_tile_count : column_tile_count;
  const bool reuses_a =
      free_tile_count > 1 || (call.get_form() == Form::symmetric && bound_tile_count > 1);
  const std::array<std::int64_t, all_operands.size()> requested{
      reuses_a ? tiling.get_slots(Operand::a).tile_count : prefetch_count,
      bound_tile_count > 1 ? tiling.get_slots(Operand::b).tile_count : prefetch_count,
      (call.get_form() == Form::triangular ? bound_tile_count : 1) + prefetch_count};

  std::array<std::int64_t, all_operands.size()> extra_slots{};
  double extra_bytes = 0;
  for (std::size_t i = 0; i < extra_slots.size(); ++i) {
    const TileSlots& slots = tiling.slots[i];
    extra_slots[i] =
        std::max<std::int64_t>(0, std::min(requested[i], slots.tile_count) - slots.count);
    extra_bytes += static_cast<double>(extra_slots[i] * slots.slot_bytes);
  }
  const auto spare_bytes = static_cast<double>(limits.device_bytes - tiling.get_device_bytes());
  const double granted_fraction =
      extra_bytes <= spare_bytes ? 1 : spare_bytes / extra_bytes * (1 - 1e-9);
  const std::int64_t min_output_count = output.count;
  for (std::size_t i = 0; i < extra_slots.size(); ++i) {
    tiling.slots[i].count +=
        static_cast<std::int64_t>(static_cast<double>(extra_slots[i]) * granted_fraction);
  }
  if (!limits.shares_host) {
    const auto result_slot_count =
        static_cast<std::int64_t>(limits.result_buffer_bytes / output.slot_bytes);
    tiling.window = std::min(
        {tiling.window + output.count - min_output_count, prefetch_count + 1, result_slot_count});
  }
}

/// Returns false if tiles of this size exceed `limits`.
bool fit_slots(const BlasCall& call, const TilingLimits& limits, Tiling& tiling) {
  compute_slot_layout(call, limits.packs_operands, tiling);
  assign_min_slots(call, !limits.shares_host, tiling);
  if (tiling.get_device_bytes() > limits.device_bytes ||
      (!limits.shares_host && tiling.get_result_buffer_bytes() > limits.result_buffer_bytes)) {
    return false;
  }
  assign_spare_slots(call, limits, tiling);
  return true;
}

}  // namespace

std::uint64_t Tiling::get_device_bytes() const {
  return workspace_bytes + get_slots(Operand::a).get_bytes() + get_slots(Operand::b).get_bytes() +
         get_slots(Operand::c).get_bytes();
}

Tiling choose_tiling(const BlasCall& call, const TilingLimits& limits) {
  for (PreferredTileSize preferred = get_preferred_tile_size(call, limits); preferred.edge > 0;
       preferred.edge = preferred.edge * 7 / 8) {
    preferred.depth =
        std::min(preferred.depth, limits.shares_host ? preferred.edge : 3 * preferred.edge);
    Tiling tiling;
    choose_tile_sizes(call, preferred, limits.max_tile_size == 0, tiling);
    if (fit_slots(call, limits, tiling)) return tiling;
  }
  fail(ErrorCode::out_of_memory, "no tile fits in {}", format_bytes(limits.device_bytes));
}

std::optional<Tiling> halve_tiling(const BlasCall& call, const Tiling& tiling,
                                   TilingLimits limits) {
  constexpr std::int64_t min_edge = 48;
  limits.device_bytes = tiling.get_device_bytes() / 2;
  // Along a symmetric or triangular A, the tile size also determines where sums are split.
  const bool has_side = call.routine.get_blas_row().signature.has(Parameter::side);
  const bool rows_may_shrink = !has_side || call.side == Side::right;
  const bool columns_may_shrink = !has_side || call.side == Side::left;
  for (std::int64_t edge = std::max(tiling.rows, tiling.columns); edge >= min_edge;
       edge = edge * 3 / 4) {
    Tiling smaller{rows_may_shrink ? std::min(tiling.rows, edge) : tiling.rows,
                   columns_may_shrink ? std::min(tiling.columns, edge) : tiling.columns,
                   tiling.depth};
    if (fit_slots(call, limits, smaller)) return smaller;
  }
  return std::nullopt;
}

}  // namespace offramp
