// Splits LU, Cholesky and their solves into narrow host panels and tileable level-3 updates, for a
// device that lacks the routine or the memory for its matrices.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "calls/lapack_call.hpp"
#include "offload/plan/blas/tiled_call.hpp"

namespace offramp {

/// Columns of A that the host routine factorizes, from the diagonal on.
struct Panel {
  Range columns;
};

/// A range of the call's pivots, applied to the rows of `matrix`.
struct RowSwaps {
  Matrix matrix;  ///< from its first row
  std::int64_t columns = 0;
  Range pivots;
  bool is_reversed = false;
};

struct Update {
  BlasCall call;
  bool is_offloaded = true;
};

using BlockedStep = std::variant<Panel, RowSwaps, Update>;

/// Running the steps in order, in place in the caller's memory, gives the call's result.
struct BlockedSteps {
  LapackCall call;
  std::vector<BlockedStep> steps;
  std::size_t first_solve_step = 0;  ///< earlier steps are the factorization

  /// Returns a getrf or potrf call whose pivots and `info` are relative to `panel`'s first row.
  LapackCall get_panel_call(const Panel& panel) const;
};

bool has_blocked_steps(const LapackCall& call);

/// `call` must be valid, nontrivial and satisfy `has_blocked_steps`. No panel is wider than
/// `max_tile_size`, unless that is 0. The steps depend only on the arguments.
BlockedSteps list_blocked_steps(const LapackCall& call, std::int64_t max_tile_size = 0);

}  // namespace offramp
