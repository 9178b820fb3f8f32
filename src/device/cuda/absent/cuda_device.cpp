#include "device/cuda/cuda_device.hpp"
#include "base/error.hpp"

namespace offramp {

std::vector<GpuProperties> list_cuda_devices() { return {}; }

std::unique_ptr<Device> open_cuda_device(int /*ordinal*/, DeviceUsage /*usage*/) {
  fail(ErrorCode::unavailable,
       "Offramp was built without CUDA's headers; set CUDA_HOME and rebuild");
}

}  // namespace offramp
