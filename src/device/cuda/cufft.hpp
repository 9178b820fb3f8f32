// Runs FFTs on cuFFT, loaded at run time.
#pragma once

#include <cufft.h>

#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "calls/fft_call.hpp"
#include "device/cuda/driver.hpp"

namespace offramp::cuda {

/// Caches the plans of all queues. The context must be current in every call.
class Cufft {
 public:
  explicit Cufft(const Driver& driver);

  /// Returns nullopt if cuFFT cannot plan `transform`.
  std::optional<std::uint64_t> get_workspace_bytes(const FftCommand& transform);

  void enqueue(const FftCommand& transform, CUstream stream);

 private:
  struct Plan {
    cufftHandle handle = 0;
    std::size_t workspace_bytes = 0;
  };

  const Plan* get_or_create_plan(const FftCommand& transform);

  const Driver& driver_;
  SharedLibrary library;
  OFFRAMP_LOADED(cufftCreate);
  OFFRAMP_LOADED(cufftDestroy);
  OFFRAMP_LOADED(cufftSetAutoAllocation);
  OFFRAMP_LOADED(cufftMakePlanMany64);
  OFFRAMP_LOADED(cufftSetWorkArea);
  OFFRAMP_LOADED(cufftSetStream);
  std::mutex mutex_;
  std::map<std::pair<FftShape, std::int64_t>, Plan> plans_;
};

}  // namespace offramp::cuda
