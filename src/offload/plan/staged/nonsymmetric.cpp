// The stages of the nonsymmetric eigenproblem drivers.
#include <cstring>

#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/dense.hpp"
#include "offload/plan/staged/drivers.hpp"

namespace offramp {
namespace {

template <class Element>
std::span<Element> get_column(const LapackCall& call, Argument array, std::int64_t column) {
  const Location start = call[array].get_block(0, column, call.routine.precision).start;
  return {reinterpret_cast<Element*>(start.get_pointer()), static_cast<std::size_t>(call.n)};
}

/// In the order and the precision of lange.
template <class Element>
void write_one_norm(const LapackCall& call) {
  using Real = decltype(std::abs(Element{}));
  Real norm = 0;
  for (std::int64_t j = 0; j < call.n; ++j) {
    Real sum = 0;
    for (const Element element : get_column<Element>(call, Argument::a, j))
      sum += std::abs(element);
    norm = std::max(norm, sum);
  }
  std::memcpy(call[Argument::abnrm].start.get_pointer(), &norm, sizeof norm);
}

/// Scales a vector to norm 1, with its largest component real. `imaginary` is empty, unless the
/// vector is stored in two real columns.
template <class Element>
void normalize_vector(std::span<Element> vector, std::span<Element> imaginary) {
  using Complex = std::complex<double>;
  const auto get_component = [&](std::size_t i) {
    return imaginary.empty() ? Complex(vector[i])
                             : Complex(std::real(vector[i]), std::real(imaginary[i]));
  };
  std::size_t largest = 0;
  double sum = 0;
  for (std::size_t i = 0; i < vector.size(); ++i) {
    sum += square_magnitude(get_component(i));
    if (square_magnitude(get_component(i)) > square_magnitude(get_component(largest))) largest = i;
  }
  Complex factor = 1 / std::sqrt(sum);
  if (const Complex pivot = get_component(largest); pivot.imag() != 0)
    factor *= std::conj(pivot) / std::abs(pivot);
  for (std::size_t i = 0; i < vector.size(); ++i) {
    Complex component = factor * get_component(i);
    if (i == largest) component.imag(0);
    if constexpr (std::is_arithmetic_v<Element>) {
      vector[i] = static_cast<Element>(component.real());
      if (!imaginary.empty()) imaginary[i] = static_cast<Element>(component.imag());
    } else {
      vector[i] = static_cast<Element>(component);
    }
  }
}

/// Normalizes the requested eigenvectors, and zeroes A below its Schur form.
template <class Element>
void finish_columns(ThreadPool& thread_pool, const LapackCall& call) {
  const std::vector<double> imaginary_parts =
      call.has(Argument::wi) ? read_reals(call, Argument::wi, call.n) : std::vector<double>(call.n);
  thread_pool.for_each(call.n, [&](std::int64_t j) {
    const bool starts_pair = imaginary_parts[j] > 0 && j + 1 < call.n;
    std::ranges::fill(get_column<Element>(call, Argument::a, j).subspan(j + (starts_pair ? 2 : 1)),
                      Element{});
    for (const Argument array : {Argument::z, Argument::vt}) {
      if (imaginary_parts[j] < 0 || get_array_access(call, array).written.empty()) continue;
      normalize_vector(
          get_column<Element>(call, array, j),
          starts_pair ? get_column<Element>(call, array, j + 1) : std::span<Element>{});
    }
  });
}

/// The left vectors are the rows of the inverse of the right ones, also where pairs are stored as
/// real columns. If that is too ill-conditioned, they fail their residual check.
void invert_right_vectors(StageRunner& runner, const LapackCall& call) {
  const Shape shape{call.n, call.n};
  LapackCall solve = runner.make_call(Family::gesv, shape);
  solve.nrhs = call.n;
  solve[Argument::a] = runner.make_adjoint(call[Argument::z], shape);
  solve[Argument::ipiv].start = runner.allocate_integers(call.n);
  solve[Argument::b] = call[Argument::vt];
  runner.assign(call[Argument::vt], shape, {{}, {}, runner.precision}, {.diagonal_padding = 1});
  runner.run_on_device(solve);
}

}  // namespace

void solve_nonsymmetric_eigenproblem(StageRunner& runner, LapackCall& call) {
  const std::int64_t n = call.n;
  if (!call.has(Argument::scale)) {
    call[Argument::ilo].start = runner.allocate_integers(1);
    call[Argument::ihi].start = runner.allocate_integers(1);
    call[Argument::scale] = runner.allocate_real({n, 1});
  }
  const Location ilo = call[Argument::ilo].start;
  const Location ihi = call[Argument::ihi].start;
  const Location scale = call[Argument::scale].start;
  const Matrix& a = call[Argument::a];
  runner.run_auxiliary(Auxiliary::gebal, runner.precision,
                       {{call.balanc, n, a.start, a.leading_dimension, ilo, ihi, scale}});
  if (call.has(Argument::abnrm)) {
    runner.run_pass({n, n}, [&](ThreadPool&) {
      with_element_type(runner.precision,
                        [&]<class Element>(Element) { write_one_norm<Element>(call); });
    });
  }

  LapackCall balanced = call;
  balanced.routine.family = Family::geev;
  balanced.allows_any_algorithm = true;
  if (call.jobvt == 'V' && call.jobz == 'N') balanced[Argument::z] = runner.allocate({n, n});
  balanced.jobz = computes_vectors(call) ? 'V' : 'N';
  balanced.jobvt = 'N';
  runner.run_on_device(balanced);
  if (!computes_vectors(call)) return;
  call.allows_any_algorithm = call.jobvt == 'V';
  if (call.jobvt == 'V') invert_right_vectors(runner, balanced);

  for (const auto& [job, side, vectors] : {std::tuple{call.jobz, 'R', call[Argument::z]},
                                           std::tuple{call.jobvt, 'L', call[Argument::vt]}}) {
    if (job == 'N') continue;
    runner.run_auxiliary(
        Auxiliary::gebak, runner.precision,
        {{call.balanc, side, n, ilo, ihi, scale, n, vectors.start, vectors.leading_dimension}});
  }
  runner.run_pass({n, n}, [&](ThreadPool& thread_pool) {
    with_element_type(runner.precision,
                      [&]<class Element>(Element) { finish_columns<Element>(thread_pool, call); });
  });
}

}  // namespace offramp
