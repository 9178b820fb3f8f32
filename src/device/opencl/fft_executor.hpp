// Runs FFTs on VkFFT. A real FFT runs as a complex one in the workspace: twice the arithmetic, but
// every size and layout then takes one path and shares one compiled plan.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "device/opencl/buffer_allocator.hpp"
#include "device/opencl/vkfft.hpp"

namespace offramp::opencl {

/// Shared by a device's queues.
class FftExecutor {
 public:
  explicit FftExecutor(const BufferAllocator& allocator) : allocator_{allocator} {}

  /// Compiles the plan for `transform`. Returns nullopt if it is unsupported.
  std::optional<std::uint64_t> get_workspace_bytes(const FftCommand& transform);

  void enqueue(CommandQueue& queue, const FftCommand& transform);

 private:
  VkfftPlan* get_or_create_plan(const FftCommand& transform);

  const BufferAllocator& allocator_;
  std::mutex mutex_;
  std::map<std::pair<FftShape, std::int64_t>, std::unique_ptr<VkfftPlan>> plans_;
};

}  // namespace offramp::opencl
