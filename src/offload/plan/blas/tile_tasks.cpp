#include "offload/plan/blas/tile_tasks.hpp"

namespace offramp {
namespace {

std::array<TileCache, all_operands.size()> make_caches(const Tiling& tiling) {
  const TileSlots& a = tiling.get_slots(Operand::a);
  const TileSlots& b = tiling.get_slots(Operand::b);
  const std::uint64_t first = tiling.workspace_bytes;
  return {{{a, first},
           {b, first + a.get_bytes()},
           {tiling.get_slots(Operand::c), first + a.get_bytes() + b.get_bytes()}}};
}

}  // namespace

TileTasks::TileTasks(const TiledCall& call, std::vector<Tile> tiles, ThreadPool& thread_pool)
    : tiled_call_{call},
      tiles_{std::move(tiles)},
      caches_{make_caches(tiling_)},
      flags_{call_, thread_pool} {}

TaskRequirements TileTasks::get_requirements() const {
  return {.task_count = tiles_.size(),
          .window = static_cast<std::size_t>(tiling_.window),
          .overlaps_transfers =
              tiling_.get_slots(Operand::c).tile_count > 1 || tiling_.depth < get_depth(call_),
          .device_bytes = tiling_.get_device_bytes(),
          .result_buffer_bytes = tiling_.get_result_buffer_bytes(),
          .untouched_output_bytes = count_untouched_bytes(get_host_matrix(call_, Operand::c))};
}

Event TileTasks::submit_task(std::size_t index, TaskResources& resources) {
  const Tile& tile = tiles_[index];
  const Shape shape = tiled_call_.get_output_shape(tile);
  TileCache::Slot& slot =
      acquire_slot(resources, Operand::c, tiled_call_.get_output(tile), shape, reads_output(call_));
  slot.is_uncommitted = true;
  tiled_call_.for_each_step(tile,
                            [&](const TileStep& step) { submit_step(resources, step, slot); });

  const TileSlots& slots = tiling_.get_slots(Operand::c);
  const ResultRegion region{
      slot.offset, index % tiling_.window * slots.slot_bytes, get_extent(shape),
      static_cast<std::uint64_t>(slots.leading_dimension * call_.get_element_bytes())};
  in_flight_.emplace_back(&slot, region);
  return resources.download_result(region, slot.last_use);
}

std::optional<int> TileTasks::commit_task(std::size_t index, TaskResources& resources) {
  const auto [slot, region] = in_flight_.front();
  const HostMatrix result{{Location::from_pointer(resources.get_host_pointer(region)),
                           get_cache(Operand::c).get_leading_dimension()},
                          tiled_call_.get_output_shape(tiles_[index]),
                          call_.routine.precision};
  const Matrix output = tiled_call_.get_output(tiles_[index]);
  ThreadPool& thread_pool = resources.context.get_thread_pool();

  // A tile that nothing reads can be overwritten before its check: the host can still recompute it.
  const bool is_copied = !reads_output(call_);
  const bool is_finite = is_copied && copy_and_check_finite(thread_pool, result, output);
  const std::optional<int> flags = is_finite ? 0 : flags_.infer_flags(result, output);
  if (flags && !is_copied) copy_matrix(thread_pool, result, output);
  slot->is_uncommitted = false;
  in_flight_.pop_front();
  return flags;
}

void TileTasks::run_task_on_host(std::size_t index, const MathLibrary& library) const {
  tiled_call_.for_each_step(tiles_[index], [&](const TileStep& step) { library.run(step.call); });
}

Extent TileTasks::get_extent(const Shape& shape) const {
  return {static_cast<std::uint64_t>(shape.rows * call_.get_element_bytes()),
          static_cast<std::uint64_t>(shape.columns)};
}

TileCache::Slot& TileTasks::acquire_slot(TaskResources& resources, Operand source,
                                         const Matrix& tile, const Shape& shape,
                                         bool needs_contents) {
  const auto [slot, is_resident] = get_cache(source).find_or_insert(tile);
  if (!needs_contents || is_resident) return slot;
  const std::int64_t element_bytes = call_.get_element_bytes();
  const auto pitch =
      static_cast<std::uint64_t>(get_cache(source).get_leading_dimension() * element_bytes);
  Stream& upload = resources.streams.upload;
  upload.wait_on_device(slot.last_use);
  const HostMatrix source_tile{tile, shape, call_.routine.precision};
  resources.streams.compute.wait_on_device(
      upload.upload({*resources.memory, slot.offset, pitch}, tile.start.get_pointer(),
                    source_tile.get_pitch(), get_extent(shape), source_tile.get_triangle()));
  return slot;
}

void TileTasks::submit_step(TaskResources& resources, const TileStep& step,
                            TileCache::Slot& output) {
  BlasCall launch = step.call;
  const auto bind_operand = [&](Operand role, Operand source) -> TileCache::Slot* {
    const Shape shape = get_shape(launch, role);
    if (shape.empty()) return nullptr;
    Matrix& matrix = launch.get_matrix(role);
    TileCache::Slot& slot =
        role == Operand::c ? output : acquire_slot(resources, source, matrix, shape, true);
    matrix = {resources.memory->at(slot.offset), get_cache(source).get_leading_dimension()};
    return &slot;
  };
  const std::array slots{bind_operand(Operand::a, step.source_of_a),
                         bind_operand(Operand::b, step.source_of_b),
                         bind_operand(Operand::c, Operand::c)};
  launch.workspace = resources.memory->at(0);
  launch.workspace_bytes = tiling_.workspace_bytes;
  const Event done = resources.streams.compute.submit(launch);
  for (TileCache::Slot* slot : slots) {
    if (slot != nullptr) slot->last_use = done;
  }
}

}  // namespace offramp
