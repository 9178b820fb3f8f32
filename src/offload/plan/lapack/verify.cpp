#include "offload/plan/lapack/verify.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "calls/math_call.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/dense.hpp"

namespace offramp {
namespace {

template <class Value>
double compute_norm(const std::vector<Value>& vector) {
  double sum = 0;
  for (const Value& value : vector) sum += square_magnitude(value);
  return std::sqrt(sum);
}

// The outputs are finite. A comparison of what is computed from them is written so that NaN fails.
template <class Element>
class Verifier {
  using Vector = typename DenseView<Element>::Vector;

 public:
  Verifier(ThreadPool& thread_pool, const LapackCall& call, const InputCheckResult& input_check,
           const LapackResult& result)
      : thread_pool_{thread_pool}, call_{call}, input_check_{input_check}, result_{result} {}

  // A pivot that another library reports as exactly zero may be rounding noise in this one.
  bool has_significant_pivots() const {
    const DenseView<Element> factor = get_output(Argument::a);
    const bool is_lower = call_.get_family() == Family::gels && call_.m < call_.n;
    std::atomic<bool> is_significant = true;
    const std::int64_t pivot_count = call_.get_min_dimension();
    thread_pool_.for_each(divide_up<std::int64_t>(pivot_count, 128), [&](std::int64_t band) {
      for (std::int64_t j = band * 128; j < std::min((band + 1) * 128, pivot_count); ++j) {
        const double limit = get_magnitude(factor.at(j, j)) / tolerance_;
        std::int64_t larger_count = limit > 0 ? 0 : 1;
        for (std::int64_t i = 0; i < j; ++i)
          larger_count += get_magnitude(is_lower ? factor.at(j, i) : factor.at(i, j)) >= limit;
        if (larger_count > 0) is_significant = false;
      }
    });
    return is_significant;
  }

  // The same for sytrf. Each block of D is compared with the rows of A that it eliminated.
  bool has_significant_blocks() const {
    const std::vector pivots = read_integers(result_.computed, Argument::ipiv, call_.n);
    if (!are_valid_pivots(call_, pivots)) return false;
    const DenseView<Element> factor = get_output(Argument::a);
    std::vector<double> squared_norms = get_input(Argument::a).compute_squared_row_norms();
    const std::int64_t step = call_.uplo == 'L' ? 1 : -1;
    for (std::int64_t j = step > 0 ? 0 : call_.n - 1; j >= 0 && j < call_.n; j += step) {
      const std::int64_t column = j;
      if (pivots[j] < 0) j += step;  // a 2 by 2 block, whose largest element is off the diagonal
      std::swap(squared_norms[j], squared_norms[std::abs(pivots[j]) - 1]);
      if (std::abs(factor.at(j, column)) <= tolerance_ * std::sqrt(squared_norms[column]))
        return false;
    }
    return true;
  }

  bool is_numerically_positive_definite(Argument array, double min_pivot_ratio = 0) const {
    for (std::int64_t i = 0; i < call_.n; ++i) {
      const double input_diagonal = std::real(get_input(array).at(i, i));
      if (square_magnitude(get_output(array).at(i, i)) <=
          std::max(tolerance_, min_pivot_ratio) * input_diagonal)
        return false;
    }
    return true;
  }

  template <class Value>
  bool verify_trace(const std::vector<Value>& values) const {
    std::complex<double> difference = std::accumulate(values.begin(), values.end(), Value{});
    const DenseView<Element> a = get_input(Argument::a);
    for (std::int64_t i = 0; i < call_.n; ++i)
      difference -= a.get_shape().part == Part::full ? a.at(i, i) : std::real(a.at(i, i));
    return std::abs(difference) <= tolerance_ * input_check_.norm_of_a * std::sqrt(call_.n);
  }

  // A tridiagonal matrix has its off-diagonal twice.
  bool verify_reduction(std::vector<double> values) const {
    const std::vector off_diagonal =
        read_reals(result_.outputs, Argument::e, std::ssize(values) - 1);
    values.append_range(off_diagonal);
    if (call_.has(Argument::uplo)) values.append_range(off_diagonal);
    return verify_norm(values);
  }

  bool verify_norm(const std::vector<double>& values) const {
    return std::abs(compute_norm(values) - input_check_.norm_of_a) <=
           tolerance_ * input_check_.norm_of_a;
  }

  bool verify_eigenvalues() const {
    if (call_.has(Argument::b)) {
      // A nearly singular B grades the standard problem, which shows only in its Cholesky factor.
      const double ratio = square_magnitude(get_negligible_ratio(call_.routine.precision));
      return is_numerically_positive_definite(Argument::b,
                                              result_.computed.allows_any_algorithm ? ratio : 0);
    }
    if (result_.computed_count < call_.n) return true;
    const std::vector<double> values = read_reals(result_.computed, Argument::w, call_.n);
    return verify_norm(values) && verify_trace(values);
  }

  // Tests one random linear combination of the vectors, instead of each vector.
  bool verify_eigenvectors(const std::vector<double>& values) const {
    const DenseView<Element> a = get_input(Argument::a);
    const DenseView<Element> z = get_output(call_.has(Argument::z) ? Argument::z : Argument::a);
    const double norm_a = input_check_.norm_of_a;
    const Vector x = make_probe_vector(values.size());
    const Vector v = z.multiply(x);
    const Vector scaled_v = z.multiply(scale_vector(values, x));
    if (!call_.has(Argument::b)) {
      return is_close(a.multiply(v), scaled_v, norm_a * compute_norm(x)) &&
             is_close(z.multiply_adjoint(v), x, compute_norm(x));
    }

    const DenseView<Element> b = get_input(Argument::b);
    const double norm_b = input_check_.norm_of_b;
    const double z_scale = square_magnitude(compute_norm(v)) / compute_norm(x);
    if (call_.itype == 3) {  // equivalent to Z being orthonormal under B's inverse
      const Vector av = a.multiply(v);
      return is_close(b.multiply(av), scaled_v, norm_a * norm_b * compute_norm(v)) &&
             is_close(z.multiply_adjoint(av), scale_vector(values, x), norm_a * z_scale);
    }
    const Vector bv = b.multiply(v);
    return is_close(z.multiply_adjoint(bv), x, norm_b * z_scale) &&
           (call_.itype == 1
                ? is_close(a.multiply(v), b.multiply(scaled_v),
                           (norm_a * compute_norm(v)) + (norm_b * compute_norm(scaled_v)))
                : is_close(a.multiply(bv), scaled_v, norm_a * norm_b * compute_norm(v)));
  }

  bool verify_singular_vectors(const std::vector<double>& values) const {
    const auto [jobu, jobvt] = get_singular_vector_jobs(call_);
    const DenseView<Element> a = get_input(Argument::a);
    const DenseView<Element> u = get_output(jobu == 'O' ? Argument::a : Argument::z);
    const DenseView<Element> vt = get_output(jobvt == 'O' ? Argument::a : Argument::vt);
    const bool has_u = !u.get_shape().empty();
    const bool has_v = !vt.get_shape().empty();
    const auto apply_u = [&](const Vector& x) {
      return u.multiply(resize_vector(x, u.get_shape().columns));
    };
    const auto apply_v = [&](const Vector& x) {
      return vt.multiply_adjoint(resize_vector(x, vt.get_shape().rows));
    };
    if (const Vector x = make_probe_vector(u.get_shape().columns);
        has_u && !is_close(u.multiply_adjoint(apply_u(x)), x, compute_norm(x))) {
      return false;
    }
    if (const Vector x = make_probe_vector(vt.get_shape().rows);
        has_v && !is_close(vt.multiply(apply_v(x)), x, compute_norm(x))) {
      return false;
    }

    const Vector x = make_probe_vector(values.size());
    const double scale = input_check_.norm_of_a * compute_norm(x);
    if (has_u && has_v)
      return is_close(a.multiply(apply_v(x)), apply_u(scale_vector(values, x)), scale);
    const Vector twice_scaled = scale_vector(values, scale_vector(values, x));
    const double squared_scale = scale * input_check_.norm_of_a;
    return has_u ? is_close(a.multiply(a.multiply_adjoint(apply_u(x))), apply_u(twice_scaled),
                            squared_scale)
                 : is_close(a.multiply_adjoint(a.multiply(apply_v(x))), apply_v(twice_scaled),
                            squared_scale);
  }

  bool verify_nonsymmetric() const {
    const std::vector<std::complex<double>> values = read_eigenvalues();
    for (std::size_t j = 0; j < values.size(); j += starts_pair(values[j]) ? 2 : 1) {
      const bool has_conjugate = j + 1 < values.size() && values[j + 1] == std::conj(values[j]);
      if (is_real && values[j].imag() != 0 && !(starts_pair(values[j]) && has_conjugate))
        return false;
    }
    const bool returns_schur_form = call_.get_family() == Family::geevx && computes_vectors(call_);
    return verify_trace(values) && (!returns_schur_form || verify_schur_diagonal(values)) &&
           (call_.jobz == 'N' || verify_general_eigenvectors(Argument::z, values)) &&
           (call_.jobvt == 'N' || verify_general_eigenvectors(Argument::vt, values));
  }

 private:
  static constexpr bool is_real = std::is_arithmetic_v<Element>;

  /// A real routine stores a conjugate pair's vector in two columns, the real part first.
  static bool starts_pair(std::complex<double> value) { return is_real && value.imag() > 0; }

  std::vector<std::complex<double>> read_eigenvalues() const {
    std::vector<std::complex<double>> values(call_.n);
    for (std::int64_t j = 0; j < call_.n; ++j) {
      values[j] = get_output(Argument::w).at(j, 0);
      if constexpr (is_real) values[j].imag(get_output(Argument::wi).at(j, 0));
    }
    return values;
  }

  bool verify_schur_diagonal(const std::vector<std::complex<double>>& values) const {
    const DenseView<Element> schur_form = get_output(Argument::a);
    for (std::int64_t j = 0; j < call_.n; ++j) {
      const std::complex<double> expected = is_real ? values[j].real() : values[j];
      if (std::abs(schur_form.at(j, j) - expected) > tolerance_ * std::abs(values[j])) return false;
    }
    return true;
  }

  // A left vector is a right vector of the adjoint, for the conjugate value.
  bool verify_general_eigenvectors(Argument array,
                                   const std::vector<std::complex<double>>& values) const {
    const DenseView<Element> vectors = get_output(array);
    const std::vector<double> squared_norms = vectors.compute_squared_column_norms();
    const bool is_left = array == Argument::vt;
    const Vector x = make_probe_vector(values.size());
    Vector scaled_x = x;
    for (std::size_t j = 0; j < values.size(); j += starts_pair(values[j]) ? 2 : 1) {
      const std::complex<double> value = is_left ? std::conj(values[j]) : values[j];
      double squared_norm = squared_norms[j];
      if constexpr (!is_real) {
        scaled_x[j] *= value;
      } else if (starts_pair(values[j])) {
        scaled_x[j] = (value.real() * x[j]) + (value.imag() * x[j + 1]);
        scaled_x[j + 1] = (value.real() * x[j + 1]) - (value.imag() * x[j]);
        squared_norm += squared_norms[j + 1];
      } else {
        scaled_x[j] *= value.real();
      }
      if (std::abs(squared_norm - 1) > tolerance_) return false;
    }
    const DenseView<Element> a = get_input(Argument::a);
    const Vector v = vectors.multiply(x);
    // Left vectors from an inverse are not backward stable, so they must be as good as LAPACK's.
    const double margin = is_left && result_.computed.allows_any_algorithm ? 1.0 / 16 : 1;
    return is_close(is_left ? a.multiply_adjoint(v) : a.multiply(v), vectors.multiply(scaled_x),
                    margin * input_check_.norm_of_a * compute_norm(x));
  }

  template <class Wide>
  static double get_magnitude(Wide value) {
    return std::abs(std::real(value)) + std::abs(std::imag(value));
  }

  /// Returns a deterministic pseudorandom vector with magnitudes in [1, 2).
  static Vector make_probe_vector(std::size_t count) {
    Vector x(count);
    for (std::uint32_t state = 1; auto& value : x) {
      state = (state * 1664525) + 1013904223;
      value = ((state >> 31) == 0 ? 1 : -1) * (1 + ((state >> 8 & 0xffff) * 0x1p-16));
    }
    return x;
  }

  static Vector scale_vector(const std::vector<double>& factors, Vector x) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] *= factors[i];
    return x;
  }

  static Vector resize_vector(Vector x, std::size_t count) {
    x.resize(count);
    return x;
  }

  bool is_close(Vector actual, const Vector& expected, double scale) const {
    for (std::size_t i = 0; i < actual.size(); ++i) actual[i] -= expected[i];
    return compute_norm(actual) <= tolerance_ * scale;
  }

  DenseView<Element> get_input(Argument array) const {
    return {thread_pool_, call_[array], get_array_access(call_, array).read};
  }
  DenseView<Element> get_output(Argument array) const {
    return {thread_pool_, result_.outputs[array], result_.get_written_shape(array)};
  }

  ThreadPool& thread_pool_;
  const LapackCall& call_;
  const InputCheckResult& input_check_;
  const LapackResult& result_;
  double tolerance_ = 32 * get_epsilon(call_.routine.precision) *
                      std::sqrt(std::max(call_.get_row_count(), call_.n));
};

bool has_finite_outputs(ThreadPool& thread_pool, const LapackResult& result) {
  return std::ranges::all_of(data_arrays, [&](Argument array) {
    const Shape shape = result.get_written_shape(array);
    return is_integer_array(array) || shape.empty() ||
           (has_leading_dimension(array) && result.has_finite_matrices) ||
           is_all_finite(thread_pool, get_host_matrix(result.outputs, array, shape));
  });
}

}  // namespace

double count_check_bytes(const LapackCall& call) {
  const auto [upload, download] = count_transfer_bytes(call);
  if (call.get_factor_use() == FactorUse::apply) return 3 * download;
  return ((call.is_spectral() ? 4 : 1) * upload) + ((computes_vectors(call) ? 8 : 2) * download);
}

bool verify_result(ThreadPool& thread_pool, const LapackCall& call,
                   const InputCheckResult& input_check, const LapackResult& result) {
  if (!has_finite_outputs(thread_pool, result)) return false;
  if (call.get_factor_use() != FactorUse::factorize) return true;
  const auto values =
      read_reals(result.outputs, Argument::w, call.has(Argument::w) ? result.found_count : 0);
  const bool has_vectors = computes_vectors(call) && result.found_count > 0;

  return with_element_type(call.routine.precision, [&]<class Element>(Element) {
    const Verifier<Element> verifier{thread_pool, call, input_check, result};
    switch (call.get_kind()) {
      using enum ProblemKind;
      case lu:
        return verifier.has_significant_pivots();
      case cholesky:
        return verifier.is_numerically_positive_definite(Argument::a);
      case indefinite:
        return verifier.has_significant_blocks();
      case reduction:
        return verifier.verify_reduction(values);
      case least_squares:
        return call.has(Argument::w) ? verifier.verify_norm(values)
                                     : verifier.has_significant_pivots();
      case eigen:
        return verifier.verify_eigenvalues() &&
               (!has_vectors || verifier.verify_eigenvectors(values));
      case svd:
        return verifier.verify_norm(values) &&
               (!has_vectors || verifier.verify_singular_vectors(values));
      case nonsymmetric:
        return verifier.verify_nonsymmetric();
      default:
        return true;
    }
  });
}

}  // namespace offramp
