// The stages of the drivers that reduce a matrix to bidiagonal form.
#include <bit>

#include "offload/plan/staged/drivers.hpp"

namespace offramp {
namespace {

/// Q B P^H, with B upper bidiagonal, of the call's matrix or, if that is wide, of its adjoint.
class Bidiagonalization {
 public:
  /// Overwrites A. The diagonal of B goes to the call's `w`.
  Bidiagonalization(StageRunner& runner, const LapackCall& call)
      : is_wide{call.m < call.n},
        row_count{std::max(call.m, call.n)},
        order{call.get_min_dimension()},
        off_diagonal{runner.allocate_real({order, 1})},
        runner_{runner} {
    Matrix matrix =
        is_wide ? runner.make_adjoint(call[Argument::a], {call.m, call.n}) : call[Argument::a];
    Shape shape{row_count, order};
    if (5 * row_count >= 8 * order) {  // from this ratio on, LAPACK too starts with a QR
      outer_q_ = Reflectors::factorize(runner, matrix, shape);
      shape.rows = order;
      matrix = runner.allocate(shape);
      runner.assign(matrix, shape,
                    {outer_q_.vectors, {order, order, Part::upper}, runner.precision});
    }
    LapackCall reduction = runner.make_call(Family::gebrd, shape);
    reduction[Argument::a] = matrix;
    reduction[Argument::w] = call[Argument::w];
    reduction[Argument::e] = off_diagonal;
    reduction[Argument::tau] = runner.allocate({order, 1});
    reduction[Argument::taup] = runner.allocate({order, 1});
    runner.run_on_device(reduction);
    inner_q_ = {matrix, shape, reduction[Argument::tau]};
    // P leaves the first component alone, and its reflectors are stored in rows, conjugated.
    const Shape p_shape{order - 1, order - 1};
    p_ = {runner.make_adjoint(matrix.get_block(0, 1, runner.precision), p_shape), p_shape,
          reduction[Argument::taup]};
  }

  void apply_q(char trans, const Matrix& other, std::int64_t column_count) const {
    (trans == 'N' ? inner_q_ : outer_q_).apply(runner_, trans, other, column_count);
    (trans == 'N' ? outer_q_ : inner_q_).apply(runner_, trans, other, column_count);
  }

  void apply_p(char trans, const Matrix& other, std::int64_t column_count) const {
    p_.apply(runner_, trans, other.get_block(1, 0, runner_.precision), column_count);
  }

  const bool is_wide;
  const std::int64_t row_count;
  const std::int64_t order;
  const Matrix off_diagonal;

 private:
  StageRunner& runner_;
  Reflectors outer_q_;  ///< may be empty
  Reflectors inner_q_;
  Reflectors p_;
};

}  // namespace

void compute_svd(StageRunner& runner, LapackCall& call) {
  const Bidiagonalization form{runner, call};
  const std::int64_t n = form.order;
  const HostMatrix small_u{runner.allocate_real({n, n}), {n, n}, runner.real_precision};
  const HostMatrix small_vt{runner.allocate_real({n, n}), {n, n}, runner.real_precision};
  const Location work = runner.allocate_real({(3 * n) + 4, n}).start;
  runner.run_auxiliary(
      Auxiliary::bdsdc, runner.real_precision,
      {{'U', 'I', n, call[Argument::w].start, form.off_diagonal.start, small_u.matrix.start,
        small_u.matrix.leading_dimension, small_vt.matrix.start, small_vt.matrix.leading_dimension,
        work, work, work, runner.allocate_integers(8 * n)}});

  // Of a wide matrix, these are V and U.
  const Shape u_shape{form.row_count, call.jobz == 'A' ? form.row_count : n};
  const Matrix u = form.is_wide ? runner.allocate(u_shape) : call[Argument::z];
  const Matrix v = form.is_wide ? call[Argument::z] : runner.allocate({n, n});
  runner.assign(u, u_shape, small_u, {.diagonal_padding = 1});
  runner.assign(v, {n, n}, small_vt, {.is_adjoint = true});
  form.apply_q('N', u, u_shape.columns);
  form.apply_p('N', v, n);
  runner.assign(call[Argument::vt], get_array_access(call, Argument::vt).written,
                form.is_wide ? HostMatrix{u, u_shape, runner.precision}
                             : HostMatrix{v, {n, n}, runner.precision},
                {.is_adjoint = true});
}

void solve_least_squares_by_svd(StageRunner& runner, LapackCall& call) {
  const Bidiagonalization form{runner, call};
  const std::int64_t n = form.order;
  const std::int64_t nrhs = call.nrhs;
  const Matrix& b = call[Argument::b];
  form.is_wide ? form.apply_p(runner.adjoint, b, nrhs) : form.apply_q(runner.adjoint, b, nrhs);

  // The workspaces cover what both dlalsd and zlalsd document.
  constexpr std::int64_t leaf_size = 25;
  const std::int64_t level_count = std::bit_width(static_cast<std::uint64_t>(n));
  const std::int64_t real_count = (n * (10 + (2 * leaf_size) + (8 * level_count) + nrhs)) +
                                  ((leaf_size + 1) * (leaf_size + 1 + (3 * nrhs)));
  std::vector<AuxiliaryArgument> arguments{form.is_wide ? 'L' : 'U',
                                           leaf_size,
                                           n,
                                           nrhs,
                                           call[Argument::w].start,
                                           form.off_diagonal.start,
                                           b.start,
                                           b.leading_dimension,
                                           call.rcond,
                                           call[Argument::rank].start};
  if (is_complex(runner.precision)) arguments.emplace_back(runner.allocate({n, nrhs}).start);
  arguments.emplace_back(runner.allocate_real({real_count, 1}).start);
  arguments.emplace_back(runner.allocate_integers(n * (11 + (3 * level_count))));
  runner.run_auxiliary(Auxiliary::lalsd, runner.precision, arguments);

  if (!form.is_wide) return form.apply_p('N', b, nrhs);
  runner.assign(b, {form.row_count, nrhs}, {b, {n, nrhs}, runner.precision});
  form.apply_q('N', b, nrhs);
}

void compute_on_adjoint(StageRunner& runner, LapackCall& call) {
  LapackCall tall = call;
  std::swap(tall.m, tall.n);
  std::swap(tall.jobu, tall.jobvt);
  std::swap(tall[Argument::tau], tall[Argument::taup]);
  tall[Argument::a] = runner.make_adjoint(call[Argument::a], {call.m, call.n});
  for (const Argument array : {Argument::z, Argument::vt})
    tall[array] = runner.allocate(get_array_access(tall, array).written);
  runner.run_on_device(tall);
  for (const auto& [target, source] : {std::pair{Argument::a, Argument::a},
                                       {Argument::z, Argument::vt},
                                       {Argument::vt, Argument::z}}) {
    runner.assign(call[target], get_array_access(call, target).written,
                  {tall[source], get_array_access(tall, source).written, runner.precision},
                  {.is_adjoint = true});
  }
}

}  // namespace offramp
