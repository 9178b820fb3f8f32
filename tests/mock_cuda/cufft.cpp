// The mock's libcufft, on FFTW. It supports dense layouts only. As cuFFT may, it destroys a
// complex-to-real input, and returns garbage for one that is not Hermitian.
#include <cufft.h>
#include <fftw3.h>

#include <complex>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "gpu.hpp"

namespace {

struct Plan {
  CUcontext context = mock_cuda::get_current_context();
  std::vector<int> sizes;
  cufftType type = CUFFT_C2C;
  int count = 0;
  bool auto_allocates = true;
  void* work = nullptr;
  CUstream stream = nullptr;

  std::size_t count_points(bool halved) const {
    std::size_t total = halved ? (sizes.back() / 2) + 1 : sizes.back();
    for (std::size_t i = 0; i + 1 < sizes.size(); ++i) total *= sizes[i];
    return total;
  }
  std::size_t get_work_bytes() const { return count_points(false) * count * 4; }
};

std::mutex mutex;
std::map<cufftHandle, Plan>& plans = *new std::map<cufftHandle, Plan>;
cufftHandle last_handle = 0;

template <class Action>
cufftResult with_plan(cufftHandle handle, const Action& action) {
  if (mock_cuda::get_context_status() != CUDA_SUCCESS) return CUFFT_EXEC_FAILED;
  const std::lock_guard lock{mutex};
  const auto found = plans.find(handle);
  if (found == plans.end() || found->second.context != mock_cuda::get_current_context()) {
    return CUFFT_INVALID_PLAN;
  }
  return action(found->second) ? CUFFT_SUCCESS : CUFFT_INVALID_VALUE;
}

/// Every FFT kind is computed as a full complex transform in double precision.
void transform(std::vector<std::complex<double>>& values, const std::vector<int>& sizes, int sign) {
  static std::mutex planner;
  const std::lock_guard lock{planner};
  auto* data = reinterpret_cast<fftw_complex*>(values.data());
  fftw_plan plan =
      fftw_plan_dft(static_cast<int>(sizes.size()), sizes.data(), data, data, sign, FFTW_ESTIMATE);
  fftw_execute(plan);
  fftw_destroy_plan(plan);
}

std::size_t get_mirror_index(std::size_t index, const std::vector<int>& sizes) {
  std::size_t mirror = 0;
  std::size_t stride = 1;
  for (std::size_t i = sizes.size(); i-- > 0; stride *= sizes[i]) {
    mirror += (sizes[i] - (index / stride % sizes[i])) % sizes[i] * stride;
  }
  return mirror;
}

template <class In, class Out>
void run_transform(const Plan& plan, In* input, Out* output, int sign) {
  constexpr bool from_half = std::is_arithmetic_v<Out>;
  constexpr bool to_half = std::is_arithmetic_v<In>;
  const std::size_t length = plan.sizes.back();
  const std::size_t half = (length / 2) + 1;
  const auto is_stored = [&](std::size_t i) { return i % length < half; };
  const auto get_half_index = [&](std::size_t i) { return (i / length * half) + (i % length); };

  std::vector<std::complex<double>> values(plan.count_points(false));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if constexpr (from_half) {
      const std::size_t mirror = get_mirror_index(i, plan.sizes);
      values[i] =
          is_stored(i) ? input[get_half_index(i)] : std::conj(input[get_half_index(mirror)]);
      if (is_stored(i) && is_stored(mirror) &&
          input[get_half_index(i)] != std::conj(input[get_half_index(mirror)])) {
        values[i] = 12345;
      }
    } else {
      values[i] = input[i];
    }
  }
  if constexpr (from_half) std::fill_n(input, plan.count_points(true), In{54321});
  transform(values, plan.sizes, sign);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if constexpr (from_half) {
      output[i] = static_cast<Out>(values[i].real());
    } else if (!to_half || is_stored(i)) {
      output[to_half ? get_half_index(i) : i] = static_cast<Out>(values[i]);
    }
  }
}

template <class In, class Out>
cufftResult execute(cufftHandle handle, cufftType type, void* from, void* to, int sign) {
  return with_plan(handle, [&](const Plan& plan) {
    const std::size_t input_points = plan.count_points(std::is_arithmetic_v<Out>);
    const std::size_t output_points = plan.count_points(std::is_arithmetic_v<In>);
    auto* input = reinterpret_cast<In*>(
        mock_cuda::get_backing_memory(from, input_points * plan.count * sizeof(In)));
    auto* output = reinterpret_cast<Out*>(
        mock_cuda::get_backing_memory(to, output_points * plan.count * sizeof(Out)));
    const bool has_work = plan.auto_allocates || mock_cuda::get_backing_memory(
                                                     plan.work, plan.get_work_bytes()) != nullptr;
    const bool is_padded = from == to && !std::is_same_v<In, Out>;
    if (plan.type != type || input == nullptr || output == nullptr || !has_work || is_padded)
      return false;
    const auto kernel = [=] {
      for (int i = 0; i < plan.count; ++i) {
        run_transform(plan, input + (i * input_points), output + (i * output_points), sign);
      }
    };
    return mock_cuda::launch(plan.stream, kernel) == CUDA_SUCCESS;
  });
}

using Single = std::complex<float>;
using Double = std::complex<double>;

}  // namespace

cufftResult cufftCreate(cufftHandle* handle) {
  if (mock_cuda::get_context_status() != CUDA_SUCCESS) return CUFFT_SETUP_FAILED;
  const std::lock_guard lock{mutex};
  plans[*handle = ++last_handle] = {};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  const std::lock_guard lock{mutex};
  return plans.erase(handle) == 1 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int auto_allocates) {
  return with_plan(handle, [&](Plan& plan) {
    plan.auto_allocates = auto_allocates != 0;
    return plan.sizes.empty();
  });
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* sizes, long long* inembed,
                                long long, long long, long long* onembed, long long, long long,
                                cufftType type, long long count, size_t* work_bytes) {
  return with_plan(handle, [&](Plan& plan) {
    if (rank < 1 || rank > 3 || inembed != nullptr || onembed != nullptr) return false;
    plan.sizes.assign(sizes, sizes + rank);
    plan.type = type;
    plan.count = static_cast<int>(count);
    *work_bytes = plan.get_work_bytes();
    return true;
  });
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* work) {
  return with_plan(handle, [&](Plan& plan) { return (plan.work = work) != nullptr; });
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  return with_plan(handle, [&](Plan& plan) { return (plan.stream = stream) != nullptr; });
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* from, cufftComplex* to, int sign) {
  return execute<Single, Single>(plan, CUFFT_C2C, from, to, sign);
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* from, cufftDoubleComplex* to,
                         int sign) {
  return execute<Double, Double>(plan, CUFFT_Z2Z, from, to, sign);
}
cufftResult cufftExecR2C(cufftHandle plan, cufftReal* from, cufftComplex* to) {
  return execute<float, Single>(plan, CUFFT_R2C, from, to, CUFFT_FORWARD);
}
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* from, cufftDoubleComplex* to) {
  return execute<double, Double>(plan, CUFFT_D2Z, from, to, CUFFT_FORWARD);
}
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* from, cufftReal* to) {
  return execute<Single, float>(plan, CUFFT_C2R, from, to, CUFFT_INVERSE);
}
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* from, cufftDoubleReal* to) {
  return execute<Double, double>(plan, CUFFT_Z2D, from, to, CUFFT_INVERSE);
}
