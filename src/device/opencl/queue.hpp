// Implements a queue on an OpenCL device.
#pragma once

#include "device/opencl/buffer_allocator.hpp"
#include "device/opencl/fft_executor.hpp"

namespace offramp::opencl {

std::unique_ptr<Queue> create_device_queue(BufferAllocator& allocator, FftExecutor& fft_executor);

}  // namespace offramp::opencl
