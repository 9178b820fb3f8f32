#include "offload/plan/lapack/result.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "offload/plan/lapack/arrays.hpp"

namespace offramp {
namespace {

bool select_eigenpairs(const LapackCall& call, LapackResult& result) {
  const LapackCall& computed = result.computed;
  const Precision precision = call.routine.precision;
  if (computed.has(Argument::found)) {
    result.found_count = result.computed_count = get_integer(computed, Argument::found, 0);
    return result.found_count >= 0 && result.found_count <= call.n &&
           (call.range != 'I' || result.found_count == call.iu - call.il + 1);
  }

  std::int64_t first = 0;
  if (call.range == 'I') {
    first = call.il - 1;
    result.found_count = call.iu - first;
  } else if (call.range == 'V') {
    const std::vector<double> values = read_reals(computed, Argument::w, call.n);
    const double margin = static_cast<double>(call.n) * get_epsilon(precision) *
                          std::max(std::abs(values.front()), std::abs(values.back()));
    const auto count_up_to = [&](double bound) {
      return std::ranges::count_if(values, [&](double value) { return value <= bound; });
    };
    for (const double endpoint : {call.vl, call.vu}) {
      if (count_up_to(endpoint - margin) != count_up_to(endpoint + margin)) return false;
    }
    first = count_up_to(call.vl);
    result.found_count = count_up_to(call.vu) - first;
  }
  result.outputs[Argument::w] =
      computed[Argument::w].get_block(first, 0, get_real_precision(precision));
  result.outputs[Argument::z] = computed[Argument::a].get_block(0, first, precision);
  return true;
}

void undo_pivoting(const LapackCall& call, const Matrix& inverse) {
  const std::int64_t element_bytes = get_element_bytes(call.routine.precision);
  const auto get_column = [&](std::int64_t j) {
    return inverse.get_block(0, j, call.routine.precision).start.get_pointer();
  };
  for (std::int64_t j = call.n - 2; j >= 0; --j) {
    const std::int64_t other = get_integer(call, Argument::ipiv, j) - 1;
    if (other != j)
      std::swap_ranges(get_column(j), get_column(j) + (call.n * element_bytes), get_column(other));
  }
}

void make_diagonal_real(const LapackCall& call, const Matrix& matrix) {
  const Precision precision = call.routine.precision;
  const std::int64_t real_bytes = get_element_bytes(get_real_precision(precision));
  for (std::int64_t j = 0; j < call.n && is_complex(precision); ++j)
    std::memset(matrix.get_block(j, j, precision).start.get_pointer() + real_bytes, 0, real_bytes);
}

}  // namespace

Shape LapackResult::get_written_shape(Argument array) const {
  Shape shape = get_array_access(outputs, array).written;
  if (shape.empty() || outputs.get_kind() != ProblemKind::eigen) return shape;
  if (array == Argument::z) shape.columns = found_count;
  if (array == Argument::w) shape.rows = found_count;
  if (array == Argument::ifail) shape.rows = outputs.jobz == 'V' ? found_count : 0;
  // LAPACK writes isuppz only for the full spectrum, and SciPy does not allocate it otherwise.
  const bool has_full_spectrum = outputs.range != 'V' && found_count == outputs.n;
  if (array == Argument::isuppz)
    shape.rows = outputs.jobz == 'V' && has_full_spectrum ? 2 * found_count : 0;
  return shape;
}

std::optional<LapackResult> read_result(const LapackCall& call, const LapackCall& computed) {
  LapackResult result{computed, call, call.get_min_dimension(), call.get_min_dimension()};
  result.outputs.arrays = computed.arrays;
  if (call.get_kind() == ProblemKind::eigen && !select_eigenpairs(call, result))
    return std::nullopt;
  if (call.get_kind() == ProblemKind::svd) {
    result.outputs[Argument::a] =
        computed[get_singular_vector_jobs(call).first == 'O' ? Argument::z : Argument::vt];
  }
  return result;
}

void complete_composed_result(const LapackCall& call, const LapackResult& result) {
  if (call.get_family() == Family::getri) undo_pivoting(call, result.outputs[Argument::a]);
  if (call.get_family() == Family::sygst) make_diagonal_real(call, result.outputs[Argument::a]);
}

void commit_result(ThreadPool& thread_pool, const LapackResult& result,
                   const LapackCall& call) noexcept {
  for (const Argument array : data_arrays) {
    const Shape shape = result.get_written_shape(array);
    if (shape.empty() || result.outputs[array] == call[array]) continue;
    if (!is_integer_array(array)) {
      copy_matrix(thread_pool, get_host_matrix(result.outputs, array, shape), call[array]);
      continue;
    }
    for (std::int64_t i = 0; i < shape.rows; ++i) {
      std::int64_t value = 0;  // for info and ifail
      if (array == Argument::ipiv || (array >= Argument::rank && array <= Argument::ihi))
        value = get_integer(result.computed, array, i);
      if (array == Argument::found) value = result.found_count;
      if (array == Argument::isuppz) value = i % 2 == 0 ? 1 : call.n;  // any element may be nonzero
      set_integer(call, array, i, value);
    }
  }
}

}  // namespace offramp
