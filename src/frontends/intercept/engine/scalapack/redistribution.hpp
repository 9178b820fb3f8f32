// Moves a submatrix between its block-cyclic distribution and the root's segment. It cannot fail.
#pragma once

#include "calls/scalapack_call.hpp"

namespace offramp {

enum class CopyDirection : std::uint8_t { gather, scatter };

struct Redistribution {
  CopyDirection direction;
  const DistributedMatrix& distributed;
  Matrix assembled;
  Shape shape;
  Precision precision;
};

/// Copies this rank's blocks. It must have mapped the segment.
void copy_local_blocks(const Redistribution& redistribution);

/// Whether p?gemr2d can address `matrix`.
bool is_supported_by_gemr2d(const DistributedMatrix& matrix);

/// Collective. Only the root accesses the segment. The whole rectangle is moved, so a triangle may
/// be scattered only if it was gathered.
void run_gemr2d(void* gemr2d, const ProcessGrid& grid, const Redistribution& redistribution);

}  // namespace offramp
