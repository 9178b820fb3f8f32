#include "offload/plan/lapack/input_check.hpp"

#include <algorithm>
#include <numeric>

#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/dense.hpp"
#include "offload/plan/lapack/structure.hpp"

namespace offramp {
namespace {

bool is_graded(const std::vector<double>& squared_norms, double negligible_ratio) {
  const auto [min_norm, max_norm] = std::ranges::minmax(squared_norms);
  return min_norm < max_norm * square_magnitude(negligible_ratio);
}

bool has_valid_pivots(const LapackCall& call) {
  return call.get_factor_use() == FactorUse::factorize || !call.has(Argument::ipiv) ||
         are_valid_pivots(call, read_integers(call, Argument::ipiv, call.n));
}

template <class Element>
bool has_zero_pivot(const DenseView<Element>& factor) {
  for (std::int64_t i = 0; i < factor.get_shape().rows; ++i) {
    if (factor.at(i, i) == 0.0) return true;
  }
  return false;
}

/// Records the scaling of `matrix` in `input_check`, and returns its Frobenius norm.
template <class Element>
double check_scaling(const DenseView<Element>& matrix, Precision precision,
                     InputCheckResult& input_check) {
  const std::vector<double> rows = matrix.compute_squared_row_norms();
  const double ratio = get_negligible_ratio(precision);
  const Shape shape = matrix.get_shape();
  input_check.needs_named_algorithm |=
      is_graded(rows, ratio) ||
      (shape.part == Part::full && is_graded(matrix.compute_squared_column_norms(), ratio));
  const double norm = std::sqrt(std::accumulate(rows.begin(), rows.end(), 0.0));
  const double limit = is_double(precision) ? 0x1p200 : 0x1p35;
  input_check.is_unusual |= !std::isfinite(norm) || norm > limit || norm < 1 / limit;
  return norm;
}

template <class Element>
bool has_structure(const DenseView<Element>& matrix, Precision precision, double norm) {
  const Shape shape = matrix.get_shape();
  const double mean_square =
      square_magnitude(norm) / static_cast<double>(shape.rows * shape.columns);
  const double threshold = mean_square * square_magnitude(get_negligible_ratio(precision));
  return has_negligible_corner(shape, [&](std::int64_t row, std::int64_t column) {
    return square_magnitude(matrix.at(row, column)) > threshold;
  });
}

bool has_duplicates(std::vector<std::uint64_t> hashes) {
  std::erase(hashes, 0);  // a zero row or column gives a zero pivot in every library
  std::ranges::sort(hashes);
  return std::ranges::adjacent_find(hashes) != hashes.end();
}

}  // namespace

InputCheckResult check_input(ThreadPool& thread_pool, const LapackCall& call) {
  const Precision precision = call.routine.precision;
  InputCheckResult input_check{.is_unusual = !has_valid_pivots(call)};
  for (const Argument array : {Argument::a, Argument::b, Argument::tau}) {
    const Shape read = get_array_access(call, array).read;
    if (read.empty()) continue;
    with_element_type(precision, [&]<class Element>(Element) {
      const DenseView<Element> matrix{thread_pool, call[array], read};
      if (call.is_spectral()) {
        (array == Argument::a ? input_check.norm_of_a : input_check.norm_of_b) =
            check_scaling(matrix, precision, input_check);
        // B's pattern does not matter: a dense A makes the standard problem dense.
        if (array == Argument::a && computes_vectors(call) && !input_check.needs_named_algorithm)
          input_check.needs_named_algorithm =
              has_structure(matrix, precision, input_check.norm_of_a);
        return;
      }
      const bool has_pivots = array == Argument::a &&
                              call.get_factor_use() != FactorUse::factorize &&
                              call.get_kind() <= ProblemKind::triangular && call.diag == 'N';
      input_check.is_unusual |= !is_all_finite(thread_pool, get_host_matrix(call, array, read)) ||
                                (has_pivots && has_zero_pivot(matrix));
    });
  }
  return input_check;
}

bool has_repeated_row_or_column(ThreadPool& thread_pool, const LapackCall& call) {
  Shape pivoted = get_array_access(call, Argument::a).written;
  if (pivoted.empty()) return false;
  pivoted.columns = call.get_min_dimension();
  return with_element_type(call.routine.precision, [&]<class Element>(Element) {
    const DenseView<Element> a{thread_pool, call[Argument::a], pivoted};
    return (pivoted.rows == pivoted.columns && has_duplicates(a.hash_rows())) ||
           (pivoted.part == Part::full && has_duplicates(a.hash_columns()));
  });
}

}  // namespace offramp
