#include "calls/blas_call.hpp"

#include <algorithm>

#include "calls/validator.hpp"

namespace offramp {
namespace {

Shape get_stored_shape(Transpose transpose, std::int64_t rows, std::int64_t columns) {
  return transpose == Transpose::none ? Shape{rows, columns} : Shape{columns, rows};
}

bool overlaps_output(const BlasCall& call, Operand input) {
  const std::int64_t element_bytes = call.get_element_bytes();
  Matrix first = call.get_matrix(input);
  Matrix second = call.c;
  Shape first_shape = get_shape(call, input);
  Shape second_shape = get_shape(call, Operand::c);
  if (first_shape.empty()) return false;
  if (first.start.get_address() > second.start.get_address()) {
    std::swap(first, second);
    std::swap(first_shape, second_shape);
  }
  const auto distance =
      static_cast<std::int64_t>(second.start.get_address() - first.start.get_address());
  if (distance >=
      (((first_shape.columns - 1) * first.leading_dimension) + first_shape.rows) * element_bytes) {
    return false;
  }
  // LAPACK passes interleaved blocks of one array, which are disjoint if their row ranges are.
  const std::int64_t row = distance / element_bytes % first.leading_dimension;
  return first.leading_dimension != second.leading_dimension || distance % element_bytes != 0 ||
         row < first_shape.rows ||
         (row + second_shape.rows > first.leading_dimension &&
          (distance / element_bytes / first.leading_dimension) + 1 < first_shape.columns);
}

bool validate_options(const BlasCall& call, Validator validator) {
  const bool is_rank_update = call.get_form() == Form::rank_update;
  const bool has_valid_transpose =
      is_rank_update && is_complex(call.routine.precision)
          ? validator.check_option("trans", call.trans_a,
                                   call.routine.get_blas_row().is_hermitian ? "NC" : "NT")
          : validator.check_option(is_rank_update ? "trans" : "transa", call.trans_a, "NTC");
  return has_valid_transpose && validator.check_option("transb", call.trans_b, "NTC") &&
         validator.check_option("side", call.side, "LR") &&
         validator.check_option("uplo", call.uplo, "UL") &&
         validator.check_option("diag", call.diag, "NU");
}

bool validate_call(const BlasCall& call, Validator validator) {
  const auto check_leading_dimension = [&](std::string_view name, Operand operand) {
    return validator.check_min(name, call.get_matrix(operand).leading_dimension,
                               std::max<std::int64_t>(1, get_shape(call, operand).rows));
  };
  if (!validator.check(call.routine.is_blas(), "routine", call.routine.get_index(),
                       "a BLAS routine"))
    return false;
  const bool is_triangular = call.get_form() == Form::triangular;
  const bool is_level2 = call.routine.is_level2();
  const std::array output_names{"ldc", "ldb", "incy", "incx"};
  return validate_options(call, validator) && validator.check_min("m", call.m, 0) &&
         validator.check_min("n", call.n, 0) && validator.check_min("k", call.k, 0) &&
         check_leading_dimension("lda", Operand::a) &&
         check_leading_dimension(is_level2 ? "incx" : "ldb", Operand::b) &&
         check_leading_dimension(output_names[(is_level2 ? 2 : 0) + (is_triangular ? 1 : 0)],
                                 Operand::c);
}

Shape get_level2_matrix_shape(const BlasCall& call) {
  return call.get_form() == Form::general ? Shape{call.m, call.n}
                                          : Shape{call.n, call.n, call.uplo};
}

/// Returns the shape of op(A).
Shape get_applied_shape(const BlasCall& call) {
  const Shape stored = get_level2_matrix_shape(call);
  return get_stored_shape(call.trans_a, stored.rows, stored.columns);
}

}  // namespace

std::int64_t get_output_rows(const BlasCall& call) {
  if (call.routine.is_level2()) return get_applied_shape(call).rows;
  return call.get_form() == Form::rank_update ? call.n : call.m;
}

std::int64_t get_depth(const BlasCall& call) {
  if (call.routine.is_level2()) return get_applied_shape(call).columns;
  if (call.get_form() == Form::general || call.get_form() == Form::rank_update) return call.k;
  return call.side == Side::left ? call.m : call.n;
}

Shape get_shape(const BlasCall& call, Operand operand) {
  const Form form = call.get_form();
  if (operand == Operand::b && !call.routine.get_blas_row().signature.has(Parameter::b)) return {};
  if (call.routine.is_level2()) {
    if (operand == Operand::a) return get_level2_matrix_shape(call);
    return {1, operand == Operand::b ? get_depth(call) : get_output_rows(call)};
  }
  if (operand == Operand::c)
    return {get_output_rows(call), call.n, form == Form::rank_update ? call.uplo : Part::full};
  if (form == Form::rank_update) return get_stored_shape(call.trans_a, call.n, call.k);
  if (form == Form::general) {
    return operand == Operand::a ? get_stored_shape(call.trans_a, call.m, call.k)
                                 : get_stored_shape(call.trans_b, call.k, call.n);
  }
  return operand == Operand::a ? Shape{get_depth(call), get_depth(call), call.uplo}
                               : Shape{call.m, call.n};
}

bool reads_output(const BlasCall& call) {
  return call.get_form() == Form::triangular || call.beta != zero;
}

bool has_valid_options(const BlasCall& call) { return validate_options(call, {}); }

bool is_valid(const BlasCall& call) { return validate_call(call, {}); }

void require_valid(const BlasCall& call) { validate_call(call, throwing_validator); }

bool is_trivial(const BlasCall& call) {
  return get_shape(call, Operand::c).empty() || get_depth(call) == 0 || call.alpha == zero;
}

bool output_overlaps_input(const BlasCall& call) {
  return overlaps_output(call, Operand::a) || overlaps_output(call, Operand::b);
}

double count_flops(const BlasCall& call) {
  // Without a B, one of A and C is a triangle, which halves the work.
  const double flops_per_term = call.routine.get_blas_row().signature.has(Parameter::b) ? 2 : 1;
  return flops_per_term * (is_complex(call.routine.precision) ? 4 : 1) *
         static_cast<double>(get_output_rows(call)) *
         static_cast<double>(call.routine.is_level2() ? 1 : call.n) *
         static_cast<double>(get_depth(call));
}

}  // namespace offramp
