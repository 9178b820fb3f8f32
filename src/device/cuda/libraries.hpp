// Loads NVIDIA's math libraries, each on first use because they are large.
#pragma once

#include <mutex>
#include <optional>

#include "device/cuda/cublas.hpp"
#include "device/cuda/cufft.hpp"
#include "device/cuda/cusolver.hpp"
#include "device/cuda/driver.hpp"

namespace offramp::cuda {

class Libraries {
 public:
  explicit Libraries(const Gpu& gpu) : gpu_{gpu} {}

  const CublasLibrary& get_cublas() { return get_or_load(cublas_); }
  const CusolverLibrary& get_cusolver() { return get_or_load(cusolver_); }
  Cufft& get_cufft() { return get_or_load(cufft_); }

 private:
  template <class Library>
  Library& get_or_load(std::optional<Library>& library) {
    const std::lock_guard lock{mutex_};
    return library ? *library : library.emplace(gpu_.get_driver());
  }

  const Gpu& gpu_;
  std::mutex mutex_;
  std::optional<CublasLibrary> cublas_;
  std::optional<CusolverLibrary> cusolver_;
  std::optional<Cufft> cufft_;
};

}  // namespace offramp::cuda
