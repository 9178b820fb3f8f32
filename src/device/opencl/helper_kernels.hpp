// Launches Offramp's kernels for the steps that CLBlast's gemm and VkFFT's complex FFTs omit.
#pragma once

#include <cstdint>

#include "device/opencl/buffer_allocator.hpp"

namespace offramp::opencl {

/// One launch of a kernel of helper_kernels.cpp, which documents their parameters.
class HelperLaunch {
 public:
  /// The kernel's first parameter is `count`, the number of work-items; `arguments` are the rest.
  template <class... Arguments>
  static void enqueue(const BufferAllocator& allocator, CommandQueue& queue, Precision precision,
                      const char* name, std::int64_t count, const Arguments&... arguments) {
    HelperLaunch launch{allocator, precision, name};
    launch.add_argument(count);
    (launch.add_argument(arguments), ...);
    launch.launch_kernel(queue, count);
  }

 private:
  HelperLaunch(const BufferAllocator& allocator, Precision precision, const char* name);

  void add_argument(std::int64_t value);
  void add_argument(Scalar scalar);
  void add_argument(Location array);  ///< as a buffer and an offset in bytes
  void add_bytes(const void* value, std::size_t bytes);
  void launch_kernel(CommandQueue& queue, std::int64_t count) const;

  const BufferAllocator& allocator_;
  Precision precision_;
  Owned<cl_kernel> kernel_;
  cl_uint argument_count_ = 0;
};

}  // namespace offramp::opencl
