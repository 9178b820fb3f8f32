// Tiles of C as tasks on one device. Transfers, reuse and overlap follow from their steps.
#pragma once

#include <array>
#include <deque>

#include "offload/execution_plan.hpp"
#include "offload/plan/blas/exception_flags.hpp"
#include "offload/plan/blas/tile_cache.hpp"
#include "offload/plan/blas/tiled_call.hpp"
#include "offload/plan/operand_history.hpp"

namespace offramp {

class TileTasks final : public TaskList {
 public:
  TileTasks(const TiledCall& call, std::vector<Tile> tiles, const Residency& residency,
            ThreadPool& thread_pool);

  TaskRequirements get_requirements() const override;
  Event submit_task(std::size_t index, TaskResources& resources) override;
  std::optional<int> commit_task(std::size_t index, TaskResources& resources) override;
  void run_task_on_host(std::size_t index, const MathLibrary& library) const override;

 private:
  TileCache& get_cache(Operand operand) { return caches_[static_cast<std::size_t>(operand)]; }
  Extent get_extent(const Shape& shape) const;

  /// Returns the slot of `tile`, and uploads the tile if `needs_contents` and it is not resident.
  TileCache::Slot& acquire_slot(TaskResources& resources, Operand source, const Matrix& tile,
                                const Shape& shape, bool needs_contents);
  /// A CPU worker reads a resident tile where it is, because a copy would cost as much as an
  /// upload.
  std::optional<Matrix> find_in_place(TaskResources& resources, const HostMatrix& tile) const;
  void submit_step(TaskResources& resources, const TileStep& step, TileCache::Slot& output);

  const TiledCall& tiled_call_;
  const BlasCall& call_ = tiled_call_.get_call();
  const Tiling& tiling_ = tiled_call_.get_tiling();
  std::vector<Tile> tiles_;
  const Residency& residency_;
  std::array<TileCache, all_operands.size()> caches_;
  ExceptionFlags flags_;
  std::deque<std::pair<TileCache::Slot*, ResultRegion>> in_flight_;
};

}  // namespace offramp
