// Wraps a VkFFT plan for a dense batch of in-place complex FFTs.
#pragma once

#include "device/opencl/command_queue.hpp"

namespace offramp::opencl {

/// Not thread-safe.
class VkfftPlan {
 public:
  /// Compiles a plan. Returns null if VkFFT rejects the sizes, or Offramp was built without it.
  static std::unique_ptr<VkfftPlan> create(const Processor& processor, const FftShape& shape,
                                           std::int64_t count);

  VkfftPlan() = default;
  VkfftPlan(const VkfftPlan&) = delete;
  VkfftPlan& operator=(const VkfftPlan&) = delete;
  virtual ~VkfftPlan() = default;

  virtual std::uint64_t get_workspace_bytes() const = 0;
  virtual void enqueue(CommandQueue& queue, cl_mem data, cl_mem workspace) = 0;
};

}  // namespace offramp::opencl
