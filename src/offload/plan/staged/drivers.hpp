// LAPACK's drivers as stages. Each computes `call`, which is from `get_device_call`, in place, and
// may point an output at another array. Each keeps the algorithm that the routine's name specifies.
#pragma once

#include "offload/plan/staged/stage_runner.hpp"

namespace offramp {

/// syev, syevr, syevx, sygv and sygvx. The host solves the tridiagonal problem.
void solve_hermitian_eigenproblem(StageRunner& runner, LapackCall& call);

/// geev and geevx. The host balances.
void solve_nonsymmetric_eigenproblem(StageRunner& runner, LapackCall& call);

/// gesdd and gelsd. The host solves the bidiagonal problem.
void compute_svd(StageRunner& runner, LapackCall& call);
void solve_least_squares_by_svd(StageRunner& runner, LapackCall& call);

/// gesvd and gebrd on a wide matrix, for a device that takes only tall ones.
void compute_on_adjoint(StageRunner& runner, LapackCall& call);

/// gels in any orientation.
void solve_least_squares_by_qr(StageRunner& runner, LapackCall& call);

/// geqp3 on a tall matrix. The host finds the pivots from the triangle of a plain QR.
void factorize_with_column_pivots(StageRunner& runner, LapackCall& call);

}  // namespace offramp
