// The only file that includes VkFFT, whose header has 30,000 lines.
#include "device/opencl/vkfft.hpp"

#include <algorithm>
#include <clocale>

#include "base/error.hpp"

namespace offramp::opencl {
namespace {

// VkFFT uses the maximum work-group size. PoCL reports a far larger one than any GPU, and then
// overflows its thread's stack.
cl_int get_clamped_device_info(cl_device_id device, cl_device_info name, std::size_t capacity,
                               void* value, std::size_t* written_bytes) {
  const cl_int status = get_cl().clGetDeviceInfo(device, name, capacity, value, written_bytes);
  const auto clamp_value = [&](std::uint64_t max_value) {
    auto& reported = *static_cast<std::uint64_t*>(value);
    reported = std::min(reported, max_value);
  };
  if (status == CL_SUCCESS && name == CL_DEVICE_LOCAL_MEM_SIZE) clamp_value(64 * KiB);
  if (status == CL_SUCCESS && name == CL_DEVICE_MAX_WORK_GROUP_SIZE) clamp_value(1024);
  return status;
}

constinit thread_local CommandQueue* current_queue = nullptr;  // null during planning

// VkFFT requests no events, so this adds one.
template <class... Arguments>
cl_int launch_and_track(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                        const std::size_t* offsets, const std::size_t* sizes,
                        const std::size_t* local_size, Arguments... /*events*/) {
  cl_event event = nullptr;
  const cl_int status =
      get_cl().clEnqueueNDRangeKernel(queue, kernel, dimensions, offsets, sizes, local_size, 0,
                                      nullptr, current_queue != nullptr ? &event : nullptr);
  if (status == CL_SUCCESS && current_queue != nullptr) current_queue->track_event(event);
  return status;
}

}  // namespace
}  // namespace offramp::opencl

// VkFFT calls OpenCL by name, and nothing here links to it.
#define clBuildProgram offramp::opencl::get_cl().clBuildProgram
#define clCreateBuffer offramp::opencl::get_cl().clCreateBuffer
#define clCreateCommandQueue offramp::opencl::get_cl().clCreateCommandQueue
#define clCreateKernel offramp::opencl::get_cl().clCreateKernel
#define clCreateProgramWithBinary offramp::opencl::get_cl().clCreateProgramWithBinary
#define clCreateProgramWithSource offramp::opencl::get_cl().clCreateProgramWithSource
#define clEnqueueNDRangeKernel offramp::opencl::launch_and_track
#define clEnqueueReadBuffer offramp::opencl::get_cl().clEnqueueReadBuffer
#define clEnqueueWriteBuffer offramp::opencl::get_cl().clEnqueueWriteBuffer
#define clFinish offramp::opencl::get_cl().clFinish
#define clGetDeviceInfo offramp::opencl::get_clamped_device_info
#define clGetProgramBuildInfo offramp::opencl::get_cl().clGetProgramBuildInfo
#define clGetProgramInfo offramp::opencl::get_cl().clGetProgramInfo
#define clReleaseCommandQueue offramp::opencl::get_cl().clReleaseCommandQueue
#define clReleaseKernel offramp::opencl::get_cl().clReleaseKernel
#define clReleaseMemObject offramp::opencl::get_cl().clReleaseMemObject
#define clReleaseProgram offramp::opencl::get_cl().clReleaseProgram
#define clSetKernelArg offramp::opencl::get_cl().clSetKernelArg
// VkFFT would set the process's locale to print numbers. `ScopedCLocale` sets only the thread's.
#define setlocale(category, name) static_cast<char*>(nullptr)  // NOLINT(bugprone-macro-parentheses)
#define VKFFT_BACKEND 3
#include <vkFFT.h>

namespace offramp::opencl {
namespace {

class ScopedCLocale {
 public:
  ScopedCLocale() = default;
  ScopedCLocale(const ScopedCLocale&) = delete;
  ScopedCLocale& operator=(const ScopedCLocale&) = delete;
  ~ScopedCLocale() { ::freelocale(::uselocale(previous_)); }

 private:
  locale_t previous_ = ::uselocale(::newlocale(LC_ALL_MASK, "C", nullptr));
};

// VkFFT keeps pointers to the handles, and dereferences them at each launch.
class CompiledPlan final : public VkfftPlan {
 public:
  CompiledPlan(const Processor& processor, const FftShape& shape, std::int64_t count)
      : device_{processor.get_id()},
        context_{processor.get_context()},
        bytes_{static_cast<std::uint64_t>(count * shape.get_stored_bytes(true))},
        is_forward_{shape.kind == FftKind::forward} {
    VkFFTConfiguration config{};
    config.FFTdim = shape.rank;
    for (std::size_t i = 0; i < shape.rank; ++i) config.size[i] = shape.sizes[shape.rank - 1 - i];
    config.numberBatches = count;
    config.doublePrecision = shape.is_double ? 1 : 0;
    config.useLUT = 1;  // else single precision uses the device's inexact sines
    (is_forward_ ? config.makeForwardPlanOnly : config.makeInversePlanOnly) = 1;
    config.device = &device_;
    config.context = &context_;
    config.buffer = &data_;
    config.bufferSize = &bytes_;
    const ScopedCLocale c_locale;
    is_compiled_ = initializeVkFFT(&application_, config) == VKFFT_SUCCESS;
    // The workspace comes from Offramp's pool, so release VkFFT's own before its first use.
    if (has_workspace()) clReleaseMemObject(std::exchange(get_temp_buffer(), nullptr));
  }
  ~CompiledPlan() override {
    if (is_compiled_) deleteVkFFT(&application_);  // VkFFT cleans up after a failure
  }

  bool is_compiled() const { return is_compiled_; }

  std::uint64_t get_workspace_bytes() const override {
    return has_workspace() ? *application_.configuration.tempBufferSize : 0;
  }

  void enqueue(CommandQueue& queue, cl_mem data, cl_mem workspace) override {
    VkFFTLaunchParams launch{};
    cl_command_queue handle = queue.get();
    launch.commandQueue = &handle;
    data_ = data;
    if (has_workspace()) get_temp_buffer() = workspace;
    current_queue = &queue;
    const VkFFTResult result = VkFFTAppend(&application_, is_forward_ ? -1 : 1, &launch);
    current_queue = nullptr;
    if (has_workspace()) get_temp_buffer() = nullptr;
    if (result != VKFFT_SUCCESS) {
      fail(ErrorCode::device_lost, "VkFFT cannot run a transform: error {}",
           static_cast<int>(result));
    }
  }

 private:
  bool has_workspace() const {
    return is_compiled_ && application_.configuration.allocateTempBuffer != 0;
  }
  cl_mem& get_temp_buffer() const { return *application_.configuration.tempBuffer; }

  cl_device_id device_;
  cl_context context_;
  cl_mem data_ = nullptr;
  std::uint64_t bytes_;
  bool is_forward_;
  bool is_compiled_ = false;
  VkFFTApplication application_{};
};

}  // namespace

std::unique_ptr<VkfftPlan> VkfftPlan::create(const Processor& processor, const FftShape& shape,
                                             std::int64_t count) {
  auto plan = std::make_unique<CompiledPlan>(processor, shape, count);
  if (!plan->is_compiled()) return nullptr;
  return plan;
}

}  // namespace offramp::opencl
