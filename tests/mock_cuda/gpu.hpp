// A mock for an NVIDIA GPU, so that the CUDA code runs where there is none. Tests only.
//
// It exposes bugs that a real GPU often hides: device memory cannot be dereferenced and starts as
// NaN, streams run asynchronously with random delays, and every call needs a current context.
//
//   CUDA_MOCK_GPUS      number of GPUs (2)
//   CUDA_MOCK_MACHINE   a number in the GPUs' UUIDs, so that concurrent tests share no budget
//   CUDA_MOCK_MEMORY    bytes per GPU (4 GiB)
//   CUDA_MOCK_TAKEN     bytes used by other processes, which cuMemGetInfo does not report
//   CUDA_MOCK_FAULT_AT  number of the kernel that causes a sticky error
//   CUDA_MOCK_INTEGRATED  the GPU reports that it shares host memory
//   CUDA_MOCK_VERSION   what cuDriverGetVersion reports
//   CUDA_MOCK_COMPUTE_MODE     a CUcomputemode
//   CUDA_MOCK_FAILED_HANDLES   number of cuBLAS and cuSOLVER handles that fail, as if out of memory
//   CUDA_MOCK_PERTURBATION     what gesvdp reports
//   CUDA_MOCK_FAULT_FILE       while this file exists cuInit fails, and removes it
//   CUDA_MOCK_FAULT     die, stop, block, spin, lose or refuse, at the allocation, copy,
//                           kernel or event numbered CUDA_MOCK_FAULT_STEP
//   CUDA_MOCK_STALL_FILE       a kernel that is launched while this file exists removes it, and
//                              blocks its stream until the same name with ".end" exists
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>

namespace mock_cuda {

/// The current context's state: not initialized, none current, a sticky error, or success.
CUresult get_context_status();

CUcontext get_current_context();

/// Counts a new library handle. Returns false if its creation must fail.
bool can_create_handle();

/// Returns the host memory behind a device range of the current context, or null if the range is
/// not within one allocation.
std::byte* get_backing_memory(const void* device_address, std::size_t bytes);

CUresult launch(CUstream stream, std::function<void()> kernel);

}  // namespace mock_cuda
