// The stages of the drivers that are built on a QR factorization.
#include <cstring>

#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/staged/drivers.hpp"

namespace offramp {

void solve_least_squares_by_qr(StageRunner& runner, LapackCall& call) {
  const bool is_wide = call.m < call.n;
  const Shape shape{std::max(call.m, call.n), call.get_min_dimension()};
  const Matrix tall =
      is_wide ? runner.make_adjoint(call[Argument::a], {call.m, call.n}) : call[Argument::a];
  const Reflectors q = Reflectors::factorize(runner, tall, shape);
  if (is_wide) {  // the LQ factorization
    runner.assign(call[Argument::a], {call.m, call.n}, {tall, shape, runner.precision},
                  {.is_adjoint = true});
  }

  const Matrix& b = call[Argument::b];
  const bool is_overdetermined = (call.trans == 'N') != is_wide;
  if (is_overdetermined) q.apply(runner, runner.adjoint, b, call.nrhs);
  runner.run_on_device(
      BlasCall{.routine = call.routine.with_family(Family::trsm),
               .trans_a = is_overdetermined ? Transpose::none : get_adjoint(runner.precision),
               .m = shape.columns,
               .n = call.nrhs,
               .a = tall,
               .c = b});
  if (is_overdetermined) return;
  runner.assign(b, {shape.rows, call.nrhs}, {b, {shape.columns, call.nrhs}, runner.precision});
  q.apply(runner, 'N', b, call.nrhs);
}

// An orthogonal factor on the left changes no column's norm, so R has the same pivots as A.
void factorize_with_column_pivots(StageRunner& runner, LapackCall& call) {
  const Shape shape{call.m, call.n};
  const Matrix input = std::exchange(call[Argument::a], runner.allocate(shape));
  const Matrix& output = call[Argument::a];
  runner.assign(output, shape, {input, shape, runner.precision});
  Reflectors::factorize(runner, output, shape);

  LapackCall pivoting = call;
  pivoting.m = call.n;
  runner.assign(output, {call.n, call.n},
                {output, {call.n, call.n, Part::upper}, runner.precision});
  runner.run_on_host(pivoting);
  runner.run_pass(shape, [&](ThreadPool& thread_pool) {
    thread_pool.for_each(call.n, [&](std::int64_t j) {
      const std::int64_t source = get_integer(call, Argument::ipiv, j) - 1;
      std::memcpy(output.get_block(0, j, runner.precision).start.get_pointer(),
                  input.get_block(0, source, runner.precision).start.get_pointer(),
                  call.m * get_element_bytes(runner.precision));
    });
  });
  call[Argument::tau] = Reflectors::factorize(runner, output, shape).tau;
}

}  // namespace offramp
