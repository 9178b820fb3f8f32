#include "device/opencl/opencl_device.hpp"
#include "base/error.hpp"

namespace offramp {
namespace {

[[noreturn]] void throw_opencl_unavailable() {
  fail(ErrorCode::unavailable,
       "Offramp was built without the headers of OpenCL and CLBlast; install libclblast-dev and "
       "rebuild");
}

}  // namespace

std::unique_ptr<Device> open_opencl_device(int /*ordinal*/, DeviceUsage /*usage*/) {
  throw_opencl_unavailable();
}

const offramp_kernel& find_opencl_kernel(const std::string& /*path*/, const std::string& /*name*/) {
  throw_opencl_unavailable();
}

}  // namespace offramp
