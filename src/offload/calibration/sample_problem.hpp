// Generates well-conditioned LAPACK problems of any size, for timing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "calls/lapack_call.hpp"
#include "calls/math_library.hpp"

namespace offramp {

/// A call that owns its arrays. Its matrices have eigenvalues near 1, and so also serve as
/// triangular factors. They are positive definite, except for a nonsymmetric eigenproblem.
class SampleProblem {
 public:
  /// Also allocates the workspaces that `library` requires, unless it is null.
  SampleProblem(const LapackCall& sizes, const MathLibrary* library);

  /// Writes the inputs, which depend only on `seed`.
  const LapackCall& reset_inputs(std::uint64_t seed = 0);

 private:
  LapackCall call_;
  std::vector<std::vector<std::byte>> arrays_;
};

}  // namespace offramp
