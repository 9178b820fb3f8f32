#include "offload/plan/blas/scaling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "offload/plan/host_matrix.hpp"

namespace offramp {

bool can_reorder_scaling(ThreadPool& thread_pool, const BlasCall& call) {
  // This range covers common factors, such as 2 and 1/n, without scanning the operands. Devices
  // scale the product last, which is the safe order for a small alpha.
  const double alpha = std::max(std::abs(call.alpha.real), std::abs(call.alpha.imaginary));
  const bool is_triangular = call.get_form() == Form::triangular;
  if (alpha >= (is_triangular ? 0x1p-4 : 0x1p-24) && alpha <= 0x1p4) return true;

  const Operand second_operand = is_triangular                         ? Operand::c
                                 : get_shape(call, Operand::b).empty() ? Operand::a
                                                                       : Operand::b;
  const MatrixStatistics a = compute_statistics(thread_pool, get_host_matrix(call, Operand::a));
  const MatrixStatistics b =
      second_operand == Operand::a
          ? a
          : compute_statistics(thread_pool, get_host_matrix(call, second_operand));
  // trsm divides by A, and a unit diagonal counts as ones whatever is stored there.
  double min_factor = call.routine.family == Family::trsm
                          ? std::min(1 / a.max_magnitude, a.min_nonzero)
                          : a.min_nonzero;
  if (is_triangular) min_factor = std::min(min_factor, 1.0);
  const double min_intermediate =
      alpha > 1 ? min_factor * b.min_nonzero : alpha * std::min(min_factor, b.min_nonzero);
  return min_intermediate >= (is_double(call.routine.precision)
                                  ? std::numeric_limits<double>::min()
                                  : std::numeric_limits<float>::min());
}

}  // namespace offramp
