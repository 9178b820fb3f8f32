// The stages of the Hermitian eigenproblem drivers.
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/staged/drivers.hpp"

namespace offramp {
namespace {

LapackCall make_step(const StageRunner& runner, const LapackCall& call, Family family) {
  LapackCall step = runner.make_call(family, {call.n, call.n});
  step.uplo = call.uplo;
  step.itype = call.itype;
  step[Argument::a] = call[Argument::a];
  step[Argument::b] = call[Argument::b];
  return step;
}

void apply_q(StageRunner& runner, LapackCall reduction, const Matrix& other,
             std::int64_t column_count) {
  reduction.routine.family = Family::ormtr;
  reduction.n = column_count;
  reduction[Argument::b] = other;
  if (column_count > 0) runner.run_on_device(reduction);
}

/// Whether LAPACK's driver would use QR iteration.
bool uses_qr_iteration(const LapackCall& call) {
  const bool has_full_range =
      call.range == 'A' || (call.range == 'I' && call.iu - call.il + 1 == call.n);
  return !call.has(Argument::isuppz) && has_full_range && call.abstol <= 0;
}

/// As in LAPACK, the rotations are applied to Q. Its reflectors, applied afterward, could cancel
/// tiny components.
void solve_by_qr_iteration(StageRunner& runner, const LapackCall& call, const LapackCall& reduction,
                           const Matrix& vectors) {
  const std::int64_t n = call.n;
  if (call.jobz == 'V') {
    runner.assign(vectors, {n, n}, {{}, {}, runner.precision}, {.diagonal_padding = 1});
    apply_q(runner, reduction, vectors, n);
  }
  runner.run_auxiliary(
      call.jobz == 'V' ? Auxiliary::steqr : Auxiliary::stev,
      call.jobz == 'V' ? runner.precision : runner.real_precision,
      {{call.jobz, n, reduction[Argument::w].start, reduction[Argument::e].start, vectors.start,
        vectors.leading_dimension, runner.allocate_real({2 * n, 1}).start}});
  if (call.has(Argument::found))
    runner.run_pass({}, [&](ThreadPool&) { set_integer(call, Argument::found, 0, n); });
}

/// By bisection and inverse iteration, or MRRR. Returns the number of eigenvalues.
std::int64_t solve_for_range(StageRunner& runner, const LapackCall& call,
                             const LapackCall& reduction) {
  const std::int64_t n = call.n;
  const Location diagonal = reduction[Argument::w].start;
  const Location off_diagonal = reduction[Argument::e].start;
  const Location work = runner.allocate_real({20 * n, 1}).start;
  const Matrix vectors = is_complex(runner.precision)
                             ? runner.allocate_real(get_array_access(call, Argument::z).written)
                             : call[Argument::z];
  std::vector<AuxiliaryArgument> arguments{call.jobz,
                                           call.range,
                                           n,
                                           diagonal,
                                           off_diagonal,
                                           call.vl,
                                           call.vu,
                                           call.il,
                                           call.iu,
                                           call.abstol,
                                           call[Argument::found].start,
                                           call[Argument::w].start,
                                           vectors.start,
                                           vectors.leading_dimension};
  const Location iwork = runner.allocate_integers(10 * n);
  if (call.has(Argument::isuppz)) {
    arguments.insert(arguments.end(), {call[Argument::isuppz].start, work, 20 * n, iwork, 10 * n});
    runner.run_auxiliary(Auxiliary::stevr, runner.real_precision, arguments);
  } else {
    arguments.insert(arguments.end(), {work, iwork, call[Argument::ifail].start});
    runner.run_auxiliary(Auxiliary::stevx, runner.real_precision, arguments);
  }
  std::int64_t found_count = call.range == 'I' ? call.iu - call.il + 1 : n;
  runner.run_pass({}, [&](ThreadPool&) { found_count = get_integer(call, Argument::found, 0); });
  if (call.jobz == 'N') return found_count;
  const Shape shape{n, found_count};
  if (is_complex(runner.precision))
    runner.assign(call[Argument::z], shape, {vectors, shape, runner.real_precision});
  apply_q(runner, reduction, call[Argument::z], found_count);
  return found_count;
}

}  // namespace

void solve_hermitian_eigenproblem(StageRunner& runner, LapackCall& call) {
  const std::int64_t n = call.n;
  if (call.has(Argument::b)) {
    LapackCall factorization = make_step(runner, call, Family::potrf);
    factorization[Argument::a] = call[Argument::b];
    runner.run_on_device(factorization);
    runner.run_on_device(make_step(runner, call, Family::sygst));
  }
  LapackCall reduction = make_step(runner, call, Family::sytrd);
  reduction[Argument::w] =
      uses_qr_iteration(call) ? call[Argument::w] : runner.allocate_real({n, 1});
  reduction[Argument::e] = runner.allocate_real({n, 1});
  reduction[Argument::tau] = runner.allocate({n, 1});
  runner.run_on_device(reduction);

  const Argument output = call.has(Argument::z) ? Argument::z : Argument::a;
  if (output == Argument::a) call[output] = runner.allocate(get_array_access(call, output).written);
  std::int64_t found_count = n;
  if (uses_qr_iteration(call)) {
    solve_by_qr_iteration(runner, call, reduction, call[output]);
  } else {
    found_count = solve_for_range(runner, call, reduction);
  }
  if (!call.has(Argument::b) || call.jobz == 'N' || found_count == 0) return;
  const bool is_adjoint = (call.itype == 3) == (call.uplo == 'U');
  runner.run_on_device(
      BlasCall{.routine = call.routine.with_family(call.itype == 3 ? Family::trmm : Family::trsm),
               .uplo = static_cast<Part>(call.uplo),
               .trans_a = is_adjoint ? get_adjoint(runner.precision) : Transpose::none,
               .m = n,
               .n = found_count,
               .a = call[Argument::b],
               .c = call[output]});
}

}  // namespace offramp
