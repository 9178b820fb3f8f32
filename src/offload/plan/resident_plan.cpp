#include "offload/plan/resident_plan.hpp"

#include "device/packing.hpp"
#include "offload/plan/lapack/launches.hpp"

namespace offramp {
namespace {

ResidentPlan build_resident_blas_plan(Context& context, BlasCall call, bool allows_packing) {
  if (allows_packing && context.get_info().packs_operands) {
    const Pool& pool = context.get_device_pool();
    call.workspace_bytes = packing::get_workspace_bytes(
        call, std::min(pool.get_max_block_bytes(), pool.get_job_limit() / 4));
    if (call.workspace_bytes > 0) call.workspace = placeholder;
  }
  return {{call}, call.workspace_bytes};
}

// Devices need aligned arrays, do complex transforms in place, and may destroy a complex input.
std::optional<ResidentPlan> build_resident_fft_plan(Device& device, const FftCommand& call) {
  const std::optional<std::uint64_t> workspace_bytes = device.prepare(call);
  if (!workspace_bytes) return std::nullopt;
  ResidentPlan plan;
  const auto add_scratch = [&](std::uint64_t bytes) {
    return placeholder.offset_by(std::exchange(
        plan.scratch_bytes, plan.scratch_bytes + round_up<std::uint64_t>(bytes, 256)));
  };
  const auto add_copy = [&](Location from, Location to, std::uint64_t bytes) {
    if (from != to)
      plan.launches.emplace_back(
          Copy::make_contiguous(Direction::device_to_device, from, to, bytes));
  };
  const auto is_aligned = [](Location location) { return location.offset % 16 == 0; };
  const std::uint64_t input_bytes = call.count * call.shape.get_stored_bytes(true);
  const std::uint64_t output_bytes = call.count * call.shape.get_stored_bytes(false);
  const bool overlaps = call.input.buffer == call.output.buffer &&
                        call.input.offset < call.output.offset + output_bytes &&
                        call.output.offset < call.input.offset + input_bytes;
  const bool is_in_place = !call.shape.is_real() && call.input == call.output;

  FftCommand launch = call;
  launch.workspace = add_scratch(*workspace_bytes);
  if (!is_aligned(call.output) || (overlaps && !is_in_place))
    launch.output = add_scratch(output_bytes);
  if (!call.shape.is_real()) {
    launch.input = launch.output;
  } else if (call.shape.kind == FftKind::complex_to_real || !is_aligned(call.input)) {
    launch.input = add_scratch(input_bytes);
  }
  add_copy(call.input, launch.input, input_bytes);
  plan.launches.emplace_back(launch);
  add_copy(launch.output, call.output, output_bytes);
  return plan;
}

}  // namespace

std::optional<ResidentPlan> build_resident_plan(Context& context, const Command& call,
                                                bool allows_packing) {
  if (const auto* blas = std::get_if<BlasCall>(&call))
    return build_resident_blas_plan(context, *blas, allows_packing);
  if (const auto* fft = std::get_if<FftCommand>(&call))
    return build_resident_fft_plan(context.get_device(), *fft);
  return list_resident_launches(context, std::get<LapackCall>(call))
      .transform([](LapackLaunches&& lapack) {
        return ResidentPlan{std::move(lapack.launches), lapack.bytes};
      });
}

}  // namespace offramp
