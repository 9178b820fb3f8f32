#include "device/opencl/vkfft.hpp"

namespace offramp::opencl {

std::unique_ptr<VkfftPlan> VkfftPlan::create(const Processor& /*processor*/,
                                             const FftShape& /*shape*/, std::int64_t /*count*/) {
  return nullptr;
}

}  // namespace offramp::opencl
