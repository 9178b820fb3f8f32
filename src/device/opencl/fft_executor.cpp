#include "device/opencl/fft_executor.hpp"

#include "base/error.hpp"
#include "device/opencl/helper_kernels.hpp"

namespace offramp::opencl {
namespace {

constexpr std::size_t max_plan_count = 64;

FftShape to_complex_shape(FftShape shape) {
  if (shape.kind == FftKind::real_to_complex) shape.kind = FftKind::forward;
  if (shape.kind == FftKind::complex_to_real) shape.kind = FftKind::backward;
  return shape;
}

std::uint64_t get_complex_bytes(const FftCommand& transform) {
  return transform.count * to_complex_shape(transform.shape).get_stored_bytes(true);
}

/// Returns the size of a real FFT's complex copy, which precedes VkFFT's part of the workspace.
std::uint64_t get_expanded_bytes(const FftCommand& transform) {
  return transform.shape.is_real() ? round_up<std::uint64_t>(get_complex_bytes(transform), 512) : 0;
}

}  // namespace

std::optional<std::uint64_t> FftExecutor::get_workspace_bytes(const FftCommand& transform) {
  const std::lock_guard lock{mutex_};
  const VkfftPlan* plan = get_or_create_plan(transform);
  if (plan == nullptr) return std::nullopt;
  return get_expanded_bytes(transform) + plan->get_workspace_bytes();
}

void FftExecutor::enqueue(CommandQueue& queue, const FftCommand& transform) {
  const std::lock_guard lock{mutex_};
  VkfftPlan* plan = get_or_create_plan(transform);
  if (plan == nullptr)
    fail(ErrorCode::bad_argument, "VkFFT cannot plan an FFT with sizes[0]={}, rank={}, count={}",
         transform.shape.sizes[0], transform.shape.rank, transform.count);
  const std::uint64_t required_bytes = get_expanded_bytes(transform) + plan->get_workspace_bytes();
  check_bounds(transform.workspace, required_bytes, required_bytes, 1);

  const FftShape& shape = transform.shape;
  const Precision precision = to_complex_shape(shape).get_precision(true);
  const Location full = shape.is_real() ? transform.workspace : transform.output;
  const auto point_count =
      static_cast<std::int64_t>(get_complex_bytes(transform) / get_element_bytes(precision));
  const auto get_inner_size = [&](std::size_t i) {
    return i < shape.rank ? shape.sizes[shape.rank - 1 - i] : 1;
  };
  const std::int64_t length = get_inner_size(0);
  const auto convert = [&](const char* name, std::int64_t count, const auto&... arguments) {
    HelperLaunch::enqueue(allocator_, queue, precision, name, count, arguments..., full);
  };

  if (shape.kind == FftKind::real_to_complex) {
    convert("copy_from_real", point_count, transform.input);
  } else if (shape.kind == FftKind::complex_to_real) {
    convert("unpack_spectrum", point_count, get_inner_size(2), get_inner_size(1), length,
            transform.input);
  } else if (transform.input.get_address() != transform.output.get_address()) {
    fail(ErrorCode::bad_argument, "a complex transform must be in place: input={:#x}, output={:#x}",
         transform.input.get_address(), transform.output.get_address());
  }

  const SubBuffer data{allocator_, queue, full.get_address(), get_complex_bytes(transform)};
  std::optional<SubBuffer> workspace;
  if (plan->get_workspace_bytes() > 0) {
    workspace.emplace(allocator_, queue,
                      transform.workspace.get_address() + get_expanded_bytes(transform),
                      plan->get_workspace_bytes());
  }
  plan->enqueue(queue, data.get(), workspace ? workspace->get() : nullptr);
  data.write_back();

  if (shape.kind == FftKind::real_to_complex) {
    convert("pack_spectrum", point_count / length * ((length / 2) + 1), length, transform.output);
  } else if (shape.kind == FftKind::complex_to_real) {
    convert("copy_to_real", point_count, transform.output);
  }
}

VkfftPlan* FftExecutor::get_or_create_plan(const FftCommand& transform) {
  const DeviceInfo& info = allocator_.get_processor().get_info();
  const FftShape shape = to_complex_shape(transform.shape);
  if ((shape.is_double && !info.has_doubles) ||
      static_cast<std::uint64_t>(transform.count) >
          info.max_buffer_bytes / shape.get_stored_bytes(true)) {
    return nullptr;
  }
  const std::pair key{shape, transform.count};
  if (const auto cached = plans_.find(key); cached != plans_.end()) return cached->second.get();
  if (plans_.size() == max_plan_count) plans_.clear();
  auto plan = VkfftPlan::create(allocator_.get_processor(), shape, transform.count);
  return (plans_[key] = std::move(plan)).get();
}

}  // namespace offramp::opencl
