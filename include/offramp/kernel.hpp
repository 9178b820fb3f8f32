// Kernels, written once for every device. A library of them needs only this header, and no linking.
//
// A kernel returns nothing. Its caller passes these parameters:
//   Span<T>, const char*, Result<T>, and any trivially copyable value
// and the runtime provides these:
//   Threads, Heap, Files
#pragma once

#include "detail/entry.hpp"

/// Defines a kernel that C++ launches as `name`, and other languages by that name:
///
///     OFFRAMP_KERNEL(scale, offramp::Threads threads, offramp::Span<double> x, double factor) {
///       for (std::size_t i : threads.range(x.size())) x[i] *= factor;
///     }
///
/// Like a function, it is defined in one source file. It runs on `cuda` if nvcc compiles that
/// file, and the functions that it calls are then marked OFFRAMP_ANYWHERE.
#define OFFRAMP_KERNEL(name, ...)            \
  OFFRAMP_DECLARE_KERNEL(name, __VA_ARGS__); \
  OFFRAMP_DEFINE_KERNEL(name, __VA_ARGS__)

/// The same in two parts, for a kernel that other source files launch.
#define OFFRAMP_DECLARE_KERNEL(name, ...)                                                       \
  extern "C" __attribute__((visibility("default"))) const offramp_kernel offramp_kernel_##name; \
  [[maybe_unused]] constexpr struct OfframpKernel_##name {                                      \
    OFFRAMP_ANYWHERE void operator()(__VA_ARGS__) const;                                        \
    static const offramp_kernel& kernel() { return offramp_kernel_##name; }                     \
  } name
#define OFFRAMP_DEFINE_KERNEL(name, ...)                                           \
  extern "C" constinit const offramp_kernel offramp_kernel_##name =                \
      ::offramp::detail::Entry<OfframpKernel_##name>::make_portable_kernel(#name); \
  OFFRAMP_ANYWHERE void OfframpKernel_##name::operator()(__VA_ARGS__) const

/// A lambda that captures by value, and runs on `cuda` too under `nvcc --extended-lambda`:
///
///     stream.launch(OFFRAMP_LAMBDA((offramp::Span<double> x) { x[0] = factor; }), x);
///
/// Plain lambdas and functions are kernels too, for `cpu` only.
#ifdef __CUDACC__
#define OFFRAMP_LAMBDA(...) \
  ::offramp::detail::make_dual_lambda([=] __VA_ARGS__, [=] __device__ __VA_ARGS__)
#else
#define OFFRAMP_LAMBDA(...) [=] __VA_ARGS__
#endif
