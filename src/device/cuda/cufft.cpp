#include "device/cuda/cufft.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "device/command.hpp"
#include "device/cuda/cublas.hpp"

namespace offramp::cuda {
namespace {

constexpr std::size_t max_plan_count = 32;

struct FftVariant {
  cufftType type;
  const char* function_name;
};

FftVariant get_variant(const FftShape& shape) {
  if (shape.kind == FftKind::real_to_complex) {
    return shape.is_double ? FftVariant{CUFFT_D2Z, "cufftExecD2Z"}
                           : FftVariant{CUFFT_R2C, "cufftExecR2C"};
  }
  if (shape.kind == FftKind::complex_to_real) {
    return shape.is_double ? FftVariant{CUFFT_Z2D, "cufftExecZ2D"}
                           : FftVariant{CUFFT_C2R, "cufftExecC2R"};
  }
  return shape.is_double ? FftVariant{CUFFT_Z2Z, "cufftExecZ2Z"}
                         : FftVariant{CUFFT_C2C, "cufftExecC2C"};
}

void check_result(cufftResult result, const char* action) {
  if (result == CUFFT_SUCCESS) return;
  fail(result == CUFFT_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device_lost,
       "cuFFT cannot {}: error {}", action, static_cast<int>(result));
}

}  // namespace

Cufft::Cufft(const Driver& driver)
    : driver_{driver}, library{driver.load_toolkit_library("cufft", 1)} {}

std::optional<std::uint64_t> Cufft::get_workspace_bytes(const FftCommand& transform) {
  const std::lock_guard lock{mutex_};
  const Plan* plan = get_or_create_plan(transform);
  return plan != nullptr ? std::optional{plan->workspace_bytes} : std::nullopt;
}

void Cufft::enqueue(const FftCommand& transform, CUstream stream) {
  const std::int64_t alignment =
      get_element_bytes(transform.shape.is_double ? Precision::z : Precision::c);
  if ((transform.input.get_address() | transform.output.get_address()) % alignment != 0) {
    fail(ErrorCode::bad_argument,
         "cuFFT needs arrays that start on a multiple of {} bytes: input={:#x}, output={:#x}",
         alignment, transform.input.get_address(), transform.output.get_address());
  }
  // A plan's stream and work area are read at launch, so queues can share it under the lock.
  const std::lock_guard lock{mutex_};
  const Plan* plan = get_or_create_plan(transform);
  if (plan == nullptr)
    fail(ErrorCode::bad_argument, "cuFFT cannot plan an FFT with sizes[0]={}, rank={}, count={}",
         transform.shape.sizes[0], transform.shape.rank, transform.count);
  check_bounds(transform.workspace, plan->workspace_bytes, plan->workspace_bytes, 1);
  check_result(cufftSetStream(plan->handle, stream), "set the stream");
  if (plan->workspace_bytes > 0) {
    check_result(cufftSetWorkArea(plan->handle, transform.workspace.get_pointer()),
                 "set the work area");
  }
  // The real forms take no direction, and ignore it.
  check_result(
      call_as<decltype(cufftExecZ2Z)>(
          library.get_function<void>(get_variant(transform.shape).function_name), plan->handle,
          reinterpret_cast<cufftDoubleComplex*>(transform.input.get_pointer()),
          reinterpret_cast<cufftDoubleComplex*>(transform.output.get_pointer()),
          transform.shape.kind == FftKind::forward ? CUFFT_FORWARD : CUFFT_INVERSE),
      "run a transform");
}

const Cufft::Plan* Cufft::get_or_create_plan(const FftCommand& transform) {
  const std::pair key{transform.shape, transform.count};
  if (const auto cached = plans_.find(key); cached != plans_.end()) return &cached->second;
  if (plans_.size() == max_plan_count) {
    driver_.check(driver_.cuCtxSynchronize(), "finish transforms");  // before destroying plans
    for (const auto& [shape, evicted] : std::exchange(plans_, {})) cufftDestroy(evicted.handle);
  }

  std::array<long long, max_fft_rank> sizes{};
  std::ranges::copy(transform.shape.sizes, sizes.begin());
  Plan plan;
  check_result(cufftCreate(&plan.handle), "create a plan");
  // The workspace comes from Offramp's pool. Null embeddings select a dense layout.
  cufftResult result = cufftSetAutoAllocation(plan.handle, 0);
  if (result == CUFFT_SUCCESS) {
    result = cufftMakePlanMany64(plan.handle, static_cast<int>(transform.shape.rank), sizes.data(),
                                 nullptr, 1, 0, nullptr, 1, 0, get_variant(transform.shape).type,
                                 transform.count, &plan.workspace_bytes);
  }
  if (result != CUFFT_SUCCESS) cufftDestroy(plan.handle);
  // Codes above CUFFT_NOT_SUPPORTED mean that cuFFT failed to compile the plan's kernels.
  if (result == CUFFT_INVALID_SIZE || result >= CUFFT_NOT_SUPPORTED) return nullptr;
  check_result(result, "plan a transform");
  return &(plans_[key] = plan);
}

}  // namespace offramp::cuda
