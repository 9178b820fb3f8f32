#include "offload/plan/blas/blas_plan.hpp"

#include <algorithm>
#include <deque>

#include "offload/plan/blas/scaling.hpp"
#include "offload/plan/blas/tile_tasks.hpp"

namespace offramp {
namespace {

/// Returns the limits of no device, for `add_device` to narrow.
TilingLimits make_initial_limits(std::int64_t max_tile_size) {
  return {true, unlimited, unlimited, 0, max_tile_size, true};
}

void add_device(TilingLimits& limits, const DeviceInfo& info, std::uint64_t device_bytes,
                std::uint64_t result_buffer_bytes) {
  ++limits.device_count;
  limits.shares_host &= info.shares_host;
  limits.compiles_for_host &= info.compiles_for_host;
  limits.packs_operands |= info.packs_operands;
  limits.device_bytes = std::min({limits.device_bytes, device_bytes, info.max_buffer_bytes});
  limits.result_buffer_bytes = std::min(limits.result_buffer_bytes, result_buffer_bytes);
}

bool run_tiles(PlanExecutor& executor, const TiledCall& call, Residency residency) {
  if (executor.devices.size() > 1) residency.output = {};  // no device has all of it
  std::vector<double> weights;
  for (const DeviceShare& share : executor.devices) weights.push_back(share.weight);
  std::deque<TileTasks> tasks;
  std::vector<TaskList*> lists;
  for (std::vector<Tile>& tiles : call.partition_tiles(weights)) {
    lists.push_back(tiles.empty()
                        ? nullptr
                        : &tasks.emplace_back(call, std::move(tiles), residency,
                                              executor.get_first_context().get_thread_pool()));
  }
  return executor.run_tasks(lists);
}

}  // namespace

std::vector<Workload> BlasPlan::list_workloads(const CostModel& model) const {
  TilingLimits limits = make_initial_limits(max_tile_size_);
  for (const DeviceModel& device : model.devices)
    add_device(limits, device.info, device.device_bytes, device.result_buffer_bytes);
  const Tiling tiling = choose_tiling(call_, limits);
  const auto count_bytes = [&](Operand operand) {
    const Shape shape = get_shape(call_, operand);
    return static_cast<double>(shape.rows) *
           static_cast<double>(shape.columns * call_.get_element_bytes());
  };

  Workload load{
      .device_work = list_work(call_),
      .transfers = {reads_output(call_) ? count_bytes(Operand::c) : 0, count_bytes(Operand::c)},
      .task_count = static_cast<double>(tiling.get_slots(Operand::c).tile_count),
      .buffer_bytes = static_cast<double>(limits.shares_host ? tiling.get_device_bytes()
                                                             : tiling.get_result_buffer_bytes())};
  load.round_trip_count =
      load.task_count * static_cast<double>(divide_up(get_depth(call_), tiling.depth));
  const double device_count = std::min<double>(load.task_count, limits.device_count);
  for (const Operand operand : all_operands) {
    const TileSlots& slots = tiling.get_slots(operand);
    const double bytes_at_every_step =
        load.round_trip_count * static_cast<double>(slots.slot_bytes);
    load.operand_bytes += bytes_at_every_step;
    if (operand == Operand::c && call_.get_form() != Form::triangular) continue;
    load.transfers.upload +=
        slots.count >= slots.tile_count
            ? std::min(bytes_at_every_step, device_count * count_bytes(operand))
            : bytes_at_every_step;
  }
  residency_.apply_savings(model, load);
  return {load};
}

bool BlasPlan::run(PlanExecutor& executor) {
  TilingLimits limits = make_initial_limits(max_tile_size_);
  for (const DeviceShare& share : executor.devices) {
    Context& context = share.device->get_context();
    add_device(limits, context.get_info(), context.get_device_pool().get_working_limit(),
               context.get_pinned_pool().get_working_limit());
  }
  if (!can_reorder_scaling(executor.get_first_context().get_thread_pool(), call_))
    return executor.skip_call(SkipReason::unusual_input);

  for (std::optional<Tiling> tiling = choose_tiling(call_, limits);;
       executor.result.faults.clear()) {
    if (run_tiles(executor, {call_, *tiling}, residency_)) return true;
    if (!executor.result.is_out_of_memory()) return false;
    tiling = halve_tiling(call_, *tiling, limits);
    if (!tiling) return false;
  }
}

}  // namespace offramp
