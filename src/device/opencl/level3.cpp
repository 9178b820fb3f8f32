#include "device/opencl/level3.hpp"

#include <array>
#include <bit>

#include "device/opencl/helper_kernels.hpp"

namespace offramp::opencl {
namespace {

/// Larger blocks on the diagonal are split in two.
constexpr std::int64_t max_dense_order = 256;
constexpr std::int64_t max_triangle_order = 32;

/// An index range that applies to both rows and columns of a square matrix.
struct BlockRange {
  std::int64_t start;
  std::int64_t size;
};

std::array<BlockRange, 2> split_range(std::int64_t order) {
  const auto first = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(order - 1));
  return {{{0, first}, {first, order - first}}};
}

Matrix get_submatrix(const BlasCall& call, const Matrix& matrix, std::int64_t row,
                     std::int64_t column) {
  return {matrix.start.offset_by((row + (column * matrix.leading_dimension)) *
                                 call.get_element_bytes()),
          matrix.leading_dimension};
}

Transpose get_symmetry_transpose(const BlasCall& call) {
  return call.routine.get_blas_row().is_hermitian ? Transpose::conjugate : Transpose::transpose;
}

/// Returns the rows of `matrix` in `range` if A is on the left, or else the columns.
Matrix get_panel(const BlasCall& call, const Matrix& matrix, BlockRange range) {
  return call.side == Side::left ? get_submatrix(call, matrix, range.start, 0)
                                 : get_submatrix(call, matrix, 0, range.start);
}

/// Restricts a left- or right-sided call to one diagonal block of A.
BlasCall make_diagonal_call(const BlasCall& call, BlockRange range) {
  BlasCall part = call;
  (call.side == Side::left ? part.m : part.n) = range.size;
  part.a = get_submatrix(call, call.a, range.start, range.start);
  part.b = get_panel(call, call.b, range);
  part.c = get_panel(call, call.c, range);
  return part;
}

/// Returns the gemm for C = alpha op(A) X + beta C, or with A on the right, with k = `length`.
BlasCall make_sided_gemm(const BlasCall& call, Transpose op, const Matrix& x, std::int64_t length) {
  const bool is_left = call.side == Side::left;
  return {.routine = call.routine.with_family(Family::gemm),
          .trans_a = is_left ? op : Transpose::none,
          .trans_b = is_left ? Transpose::none : op,
          .m = call.m,
          .n = call.n,
          .k = length,
          .alpha = call.alpha,
          .beta = call.beta,
          .a = is_left ? call.a : x,
          .b = is_left ? x : call.a,
          .c = call.c};
}

/// Returns the gemm that adds A's stored off-diagonal block times `x[source]` to C[target].
BlasCall make_off_diagonal_gemm(const BlasCall& call, BlockRange target, BlockRange source,
                                Transpose op, const Matrix& x) {
  const std::int64_t corner = std::max(target.start, source.start);
  BlasCall part = make_diagonal_call(call, target);
  part.a = call.uplo == Part::upper ? get_submatrix(call, call.a, 0, corner)
                                    : get_submatrix(call, call.a, corner, 0);
  part.beta = one;
  return make_sided_gemm(part, op, get_panel(call, x, source), source.size);
}

/// Returns the rows of op(A) or op(B) that `range` of a rank update's C needs.
Matrix get_factor_rows(const BlasCall& call, const Matrix& matrix, BlockRange range) {
  return call.trans_a == Transpose::none ? get_submatrix(call, matrix, range.start, 0)
                                         : get_submatrix(call, matrix, 0, range.start);
}

/// Computes one dense block of a rank update into `target`.
void enqueue_update(GemmExecutor& gemm, const BlasCall& call, BlockRange rows, BlockRange columns,
                    Scalar beta, const Matrix& target) {
  const bool is_untransposed = call.trans_a == Transpose::none;
  const auto add_product = [&](const Matrix& left, const Matrix& right, Scalar alpha,
                               Scalar scale) {
    gemm.enqueue({.routine = call.routine.with_family(Family::gemm),
                  .trans_a = is_untransposed ? Transpose::none : get_symmetry_transpose(call),
                  .trans_b = is_untransposed ? get_symmetry_transpose(call) : Transpose::none,
                  .m = rows.size,
                  .n = columns.size,
                  .k = call.k,
                  .alpha = alpha,
                  .beta = scale,
                  .a = get_factor_rows(call, left, rows),
                  .b = get_factor_rows(call, right, columns),
                  .c = target});
  };
  if (get_shape(call, Operand::b).empty()) return add_product(call.a, call.a, call.alpha, beta);
  add_product(call.a, call.b, call.alpha, beta);
  const double sign = call.routine.get_blas_row().is_hermitian ? -1 : 1;
  add_product(call.b, call.a, {call.alpha.real, sign * call.alpha.imaginary}, one);
}

}  // namespace

void Level3Executor::enqueue(const BlasCall& call) {
  if (get_shape(call, Operand::c).empty()) return;
  if (call.alpha == zero || get_depth(call) == 0) {
    BlasCall scaling = call;
    if (call.get_form() == Form::triangular) scaling.beta = zero;
    if (scaling.beta != one) enqueue_merge(scaling, std::nullopt);
    return;
  }
  gemm_.set_workspace(call);
  switch (call.get_form()) {
    case Form::symmetric:
      return enqueue_symmetric(call);
    case Form::rank_update:
      return enqueue_rank_update(call);
    case Form::triangular:
      return enqueue_triangular(call);
    default:
      return gemm_.enqueue(call);
  }
}

void Level3Executor::enqueue_symmetric(const BlasCall& call) {
  const std::int64_t order = get_depth(call);
  const bool is_upper = call.uplo == Part::upper;
  if (order <= max_dense_order) {
    BlasCall dense = call;
    dense.a = get_scratch(order);
    HelperLaunch::enqueue(allocator_, queue_, call.routine.precision, "expand_triangle",
                          order * order, order, is_upper, call.routine.get_blas_row().is_hermitian,
                          call.a.start, call.a.leading_dimension, dense.a.start);
    return gemm_.enqueue(make_sided_gemm(dense, Transpose::none, call.b, order));
  }
  const auto [first, second] = split_range(order);
  for (const auto& [target, source] : {std::pair{first, second}, {second, first}}) {
    enqueue_symmetric(make_diagonal_call(call, target));
    const bool is_stored = is_upper == ((target.start < source.start) == (call.side == Side::left));
    const Transpose op = is_stored ? Transpose::none : get_symmetry_transpose(call);
    gemm_.enqueue(make_off_diagonal_gemm(call, target, source, op, call.b));
  }
}

void Level3Executor::enqueue_rank_update(const BlasCall& call) {
  if (call.n <= max_dense_order) {
    const BlockRange full_range{0, call.n};
    const Matrix sum = get_scratch(call.n);
    enqueue_update(gemm_, call, full_range, full_range, zero, sum);
    return enqueue_merge(call, sum.start);
  }
  auto ranges = split_range(call.n);
  for (const BlockRange range : ranges) {
    BlasCall part = call;
    part.n = range.size;
    part.a = get_factor_rows(call, call.a, range);
    part.b = get_factor_rows(call, call.b, range);
    part.c = get_submatrix(call, call.c, range.start, range.start);
    enqueue_rank_update(part);
  }
  if (call.uplo == Part::lower) std::swap(ranges[0], ranges[1]);
  enqueue_update(gemm_, call, ranges[0], ranges[1], call.beta,
                 get_submatrix(call, call.c, ranges[0].start, ranges[1].start));
}

void Level3Executor::enqueue_triangular(const BlasCall& call) {
  if (get_depth(call) <= max_triangle_order) return enqueue_small_triangular(call);
  // Range `target` of the result depends on range `source`, but not the reverse.
  auto [source, target] = split_range(get_depth(call));
  const bool acts_as_upper = (call.uplo == Part::upper) == (call.trans_a == Transpose::none);
  if (acts_as_upper == (call.side == Side::left)) std::swap(source, target);
  BlasCall update = make_off_diagonal_gemm(call, target, source, call.trans_a, call.c);
  BlasCall dependent = make_diagonal_call(call, target);
  if (call.routine.family == Family::trmm) {
    enqueue_triangular(dependent);
    gemm_.enqueue(update);
    enqueue_triangular(make_diagonal_call(call, source));
  } else {
    enqueue_triangular(make_diagonal_call(call, source));
    update.alpha = {-1};
    update.beta = std::exchange(dependent.alpha, one);
    gemm_.enqueue(update);
    enqueue_triangular(dependent);
  }
}

// With A on the right, each row of C is multiplied by the transpose of op(A).
void Level3Executor::enqueue_small_triangular(const BlasCall& call) {
  const bool is_left = call.side == Side::left;
  const bool is_transposed = is_left != (call.trans_a == Transpose::none);
  const std::int64_t lda = call.a.leading_dimension;
  const std::int64_t ldc = call.c.leading_dimension;
  HelperLaunch::enqueue(
      allocator_, queue_, call.routine.precision, "apply_triangle", is_left ? call.n : call.m,
      get_depth(call), call.routine.family == Family::trsm,
      (call.uplo == Part::lower) != is_transposed, call.diag == Diagonal::unit,
      call.trans_a == Transpose::conjugate, call.alpha, call.a.start, is_transposed ? lda : 1,
      is_transposed ? 1 : lda, call.c.start, is_left ? 1 : ldc, is_left ? ldc : 1);
}

void Level3Executor::enqueue_merge(const BlasCall& call, std::optional<Location> sum) {
  const Shape c = get_shape(call, Operand::c);
  HelperLaunch::enqueue(
      allocator_, queue_, call.routine.precision, "merge_block", c.rows * c.columns, c.rows,
      static_cast<std::int64_t>(c.part),
      call.get_form() == Form::rank_update && call.routine.get_blas_row().is_hermitian,
      sum.has_value(), sum.value_or(call.c.start), call.beta, call.c.start,
      call.c.leading_dimension);
}

Matrix Level3Executor::get_scratch(std::int64_t order) {
  if (!scratch_) {
    scratch_ =
        allocator_.allocate(max_dense_order * max_dense_order * get_element_bytes(Precision::z));
  }
  return {scratch_->at(0), order};
}

}  // namespace offramp::opencl
