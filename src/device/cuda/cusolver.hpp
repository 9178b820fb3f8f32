// LAPACK calls on cuSOLVER, loaded at run time.
#pragma once

#include <cusolverDn.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "calls/lapack_call.hpp"
#include "device/cuda/cublas.hpp"

namespace offramp::cuda {

struct CusolverLibrary {
  explicit CusolverLibrary(const Driver& driver)
      : library{driver.load_toolkit_library("cusolver", 1)} {}

  SharedLibrary library;
  OFFRAMP_LOADED(cusolverGetVersion);
  OFFRAMP_LOADED(cusolverDnCreate);
  OFFRAMP_LOADED(cusolverDnDestroy);
  OFFRAMP_LOADED(cusolverDnSetStream);
  OFFRAMP_LOADED(cusolverDnCreateParams);
  OFFRAMP_LOADED(cusolverDnDestroyParams);
  OFFRAMP_LOADED(cusolverDnXtrtri_bufferSize);
  OFFRAMP_LOADED(cusolverDnXtrtri);
  OFFRAMP_LOADED(cusolverDnXsytrs_bufferSize);
  OFFRAMP_LOADED(cusolverDnXsytrs);
  OFFRAMP_LOADED(cusolverDnXgesvdp_bufferSize);
  OFFRAMP_LOADED(cusolverDnXgesvdp);
};

/// A handle for one stream. The context must be current throughout.
class Cusolver {
 public:
  /// With no stream and no `cublas` it supports only workspace queries.
  Cusolver(const Driver& driver, const CusolverLibrary& library, const Cublas* cublas,
           CUstream stream);

  /// False for sizes and options that cuSOLVER lacks. A routine without a binding fails later.
  static bool supports(const LapackCall& call);

  /// Returns nothing if the sizes exceed cuSOLVER's limits.
  std::optional<std::uint64_t> query_workspace_bytes(const LapackCall& call);

  void enqueue(const LapackCall& call);

 private:
  /// Returns the required workspace in bytes, and also enqueues `call` if `should_run` is set.
  using Binding = std::uint64_t (Cusolver::*)(const LapackCall& call, bool should_run);
  static Binding find_binding(const LapackCall& call);
  std::uint64_t dispatch_call(const LapackCall& call, bool should_run) {
    return (this->*find_binding(call))(call, should_run);
  }

  std::uint64_t run_legacy_routine(const LapackCall& call, bool should_run);
  std::uint64_t invert_triangle(const LapackCall& call, bool should_run);
  std::uint64_t solve_indefinite(const LapackCall& call, bool should_run);
  std::uint64_t run_polar_svd(const LapackCall& call, bool should_run);
  std::uint64_t run_geev(const LapackCall& call, bool should_run);

  bool may_overflow_workspace(const LapackCall& call);
  void check_perturbation(const LapackCall& call, const double& perturbation) const;
  /// Throws unless they are valid.
  std::vector<std::int64_t> read_pivots(const LapackCall& call) const;
  void* reserve_host_workspace(std::size_t bytes);

  const Driver& driver_;
  const CusolverLibrary& library_;
  const Cublas* cublas_;
  CUstream stream_;
  std::unique_ptr<cusolverDnContext, decltype(&cusolverDnDestroy)> handle_;
  std::unique_ptr<cusolverDnParams, decltype(&cusolverDnDestroyParams)> parameters_;
  std::vector<std::byte> host_workspace_;
};

}  // namespace offramp::cuda
