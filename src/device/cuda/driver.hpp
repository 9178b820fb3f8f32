// The CUDA driver, loaded at run time.
#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

#include "base/shared_library.hpp"
#include "device/cuda/cuda_device.hpp"

// Declares a member that points to a function of `library`. The name passes through one more
// macro, so that cuda.h's renaming (cuMemAlloc to cuMemAlloc_v2) applies to the string as well.
#define OFFRAMP_STRINGIFY(name) #name
#define OFFRAMP_LOADED(name) \
  decltype(&::name) name =   \
      library.get_function<decltype(::name)>(OFFRAMP_STRINGIFY(name))  // NOLINT

namespace offramp::cuda {

struct Driver {
  /// Loads and initializes the driver, or throws `unavailable`.
  Driver();

  /// Throws unless `result` is success.
  void check(CUresult result, std::string_view action) const;

  /// Loads a toolkit library, such as "cublas", of a release that this driver can run.
  /// Its major version is the toolkit's minus `version_offset`.
  SharedLibrary load_toolkit_library(std::string_view name, int version_offset = 0) const;

  /// Reports a failure to create a library handle. The libraries use several statuses for
  /// insufficient memory, so this throws `out_of_memory` unless the context is lost.
  [[noreturn]] void throw_handle_error(std::string_view library_name, int status) const;

  int get_gpu_count() const;

  /// Needs no context.
  GpuProperties query_properties(int ordinal) const;

  SharedLibrary library;
  OFFRAMP_LOADED(cuInit);
  OFFRAMP_LOADED(cuDriverGetVersion);
  OFFRAMP_LOADED(cuGetErrorString);
  OFFRAMP_LOADED(cuDeviceGetCount);
  OFFRAMP_LOADED(cuDeviceGet);
  OFFRAMP_LOADED(cuDeviceGetName);
  OFFRAMP_LOADED(cuDeviceGetUuid_v2);  // v1 returns the parent GPU's UUID for a MIG instance
  OFFRAMP_LOADED(cuDeviceGetPCIBusId);
  OFFRAMP_LOADED(cuDeviceGetAttribute);
  OFFRAMP_LOADED(cuMemcpyDtoH);
  OFFRAMP_LOADED(cuMemcpyHtoD);
  OFFRAMP_LOADED(cuMemsetD32Async);
  OFFRAMP_LOADED(cuDevicePrimaryCtxRetain);
  OFFRAMP_LOADED(cuDevicePrimaryCtxRelease);
  OFFRAMP_LOADED(cuCtxGetCurrent);
  OFFRAMP_LOADED(cuCtxSetCurrent);
  OFFRAMP_LOADED(cuCtxSynchronize);
  OFFRAMP_LOADED(cuMemGetInfo);
  OFFRAMP_LOADED(cuMemAlloc);
  OFFRAMP_LOADED(cuMemFree);
  OFFRAMP_LOADED(cuMemHostRegister);
  OFFRAMP_LOADED(cuMemHostGetDevicePointer);
  OFFRAMP_LOADED(cuMemHostUnregister);
  OFFRAMP_LOADED(cuMemcpyHtoDAsync);
  OFFRAMP_LOADED(cuMemcpyDtoHAsync);
  OFFRAMP_LOADED(cuMemcpyDtoDAsync);
  OFFRAMP_LOADED(cuMemcpy2DAsync);
  OFFRAMP_LOADED(cuStreamCreate);
  OFFRAMP_LOADED(cuStreamSynchronize);
  OFFRAMP_LOADED(cuStreamWaitEvent);
  OFFRAMP_LOADED(cuEventCreate);
  OFFRAMP_LOADED(cuEventRecord);
  OFFRAMP_LOADED(cuEventQuery);
};

/// One GPU's primary context, which is the one that cuBLAS uses.
class Gpu {
 public:
  Gpu(int ordinal, DeviceUsage usage);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  /// Makes the context current on this thread, as every driver and library call requires. The
  /// destructor restores the previous context, because the thread may be the user's.
  class ContextGuard {
   public:
    explicit ContextGuard(const Gpu& gpu) noexcept;
    ContextGuard(const ContextGuard&) = delete;
    ContextGuard& operator=(const ContextGuard&) = delete;
    ~ContextGuard();

    const Driver* operator->() const { return &gpu_.driver_; }

   private:
    const Gpu& gpu_;
    CUcontext previous_ = nullptr;
  };

  ContextGuard make_current() const noexcept { return ContextGuard{*this}; }
  const Driver& get_driver() const { return driver_; }

 private:
  Driver driver_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

}  // namespace offramp::cuda
