// Translates a LAPACK call into a layout of device arrays and a list of launches.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "calls/lapack_call.hpp"
#include "runtime/context.hpp"

namespace offramp {

enum class Method : std::uint8_t {
  named,       ///< the algorithm that the routine's name specifies
  substitute,  ///< a faster one, for an eigenproblem or singular vectors
};

/// Returns the methods that `call` allows, the usually faster one first.
std::vector<Method> list_methods(const LapackCall& call);

/// Returns the call as the device computes it. It has no arrays.
LapackCall get_device_call(const LapackCall& call, Method method);

/// All locations are offsets in `placeholder`. All arrays but the matrices come first.
struct LapackLaunches {
  /// The call as the device computes it: possibly another routine, with 32-bit integers, and never
  /// with singular vectors in A. Its `info` has one integer per launch.
  LapackCall device_call;
  Matrix input_matrix;             ///< upload destination of the caller's A
  std::optional<Matrix> identity;  ///< to be initialized as an n by n identity
  std::vector<Command> launches;

  /// Products of each written matrix with ones, which are finite only if the matrix is. They save
  /// the host a pass. A spectral call has none, because its checks read everything anyway.
  std::vector<BlasCall> checks{};
  Matrix checksums{};  ///< the checks' vectors, to be initialized to ones
  std::int64_t checksum_count = 0;

  bool is_composed = false;  ///< of several operations, because the device lacks the driver
  std::uint64_t vector_bytes = 0;
  std::uint64_t bytes = 0;
};

/// Returns nullopt if the device supports neither the routine nor a composition of it.
std::optional<LapackLaunches> list_launches(Context& context, const LapackCall& call,
                                            Method method);

/// For a call whose arrays are already on the device. Only `info` and the workspaces are in
/// `placeholder`. Returns nullopt if the result would need postprocessing on the host.
std::optional<LapackLaunches> list_resident_launches(Context& context, const LapackCall& call);

}  // namespace offramp
