#include "offload/plan/blas/exception_flags.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>

namespace offramp {
namespace {

double get_magnitude(Scalar scalar) { return std::abs(scalar.real) + std::abs(scalar.imaginary); }

}  // namespace

std::optional<int> ExceptionFlags::infer_flags(const HostMatrix& result, const Matrix& old_output) {
  if (is_all_finite(thread_pool_, result)) return 0;
  // Libraries differ in how far Inf or NaN propagates through a triangular matrix's zeros.
  if (call_.get_form() == Form::triangular) return std::nullopt;
  if (!std::isfinite(get_magnitude(call_.alpha) + get_magnitude(call_.beta))) return std::nullopt;

  if (!factor_statistics_) {
    const MatrixStatistics a = compute_statistics(thread_pool_, get_host_matrix(call_, Operand::a));
    const bool has_b = !get_shape(call_, Operand::b).empty();
    factor_statistics_ =
        has_b ? compute_statistics(thread_pool_, get_host_matrix(call_, Operand::b)) : a;
    max_term_ = a.max_magnitude * factor_statistics_->max_magnitude;
    factor_statistics_->merge(a);
  }
  const MatrixStatistics old_statistics =
      reads_output(call_)
          ? compute_statistics(thread_pool_, {old_output, result.shape, result.precision})
          : MatrixStatistics{};
  MatrixStatistics inputs = *factor_statistics_;
  inputs.merge(old_statistics);
  // The host's library may scale and sum in an order that does not overflow.
  if (!inputs.has_nan && !inputs.has_infinity) return std::nullopt;

  // The factor of 8 allows for complex products and for both sums of a rank-2k update.
  const double alpha = std::max(1.0, get_magnitude(call_.alpha));
  const double bound = (8 * alpha * max_term_ * static_cast<double>(get_depth(call_))) +
                       (alpha * factor_statistics_->max_magnitude) +
                       (get_magnitude(call_.beta) * old_statistics.max_magnitude);
  const double limit = is_double(result.precision) ? std::numeric_limits<double>::max()
                                                   : std::numeric_limits<float>::max();
  if (bound >= limit) return std::nullopt;

  if (!inputs.has_infinity) return inputs.has_signaling_nan ? FE_INVALID : 0;
  // Whether a complex Inf turns into NaN depends on the order of the multiplications.
  if (inputs.has_nan || is_complex(result.precision)) return std::nullopt;
  return compute_statistics(thread_pool_, result).has_nan ? FE_INVALID : 0;
}

}  // namespace offramp
