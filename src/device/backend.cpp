#include "device/backend.hpp"

#include <array>

#include "cpu/descriptor.hpp"
#include "cuda/descriptor.hpp"
#include "opencl/descriptor.hpp"
#include "remote/descriptor.hpp"

namespace offramp {

std::span<const Backend> get_backends() {
  static constinit const std::array backends{cpu::backend, cuda::backend, opencl::backend,
                                             remote::backend};
  return backends;
}

}  // namespace offramp
