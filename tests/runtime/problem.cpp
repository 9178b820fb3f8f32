#include "runtime/problem.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "calls/symbol_mangling.hpp"

namespace offramp {
namespace {

using Index = std::int64_t;

std::byte* get_address(const BlasCall& call, Operand operand, Index row, Index column) {
  const Matrix& matrix = call.get_matrix(operand);
  return matrix.start.get_pointer() +
         ((row + (column * matrix.leading_dimension)) * call.get_element_bytes());
}

bool is_stored(Part part, Index row, Index column) {
  return part == Part::full || (part == Part::upper ? row <= column : row >= column);
}

ExactValue to_exact(Scalar scalar) { return {scalar.real, scalar.imaginary}; }

/// Returns element (row, column) of op(operand), including implicit elements.
ExactValue get_logical_element(const BlasCall& call, Operand operand, Transpose op, Index row,
                               Index column) {
  if (op != Transpose::none) std::swap(row, column);
  const bool hermitian = call.routine.get_blas_row().is_hermitian;
  const Part part = get_shape(call, operand).part;
  ExactValue value;
  if (part == Part::full || row != column) {
    if (is_stored(part, row, column)) {
      value = get_element(call, operand, row, column);
    } else if (call.get_form() == Form::symmetric) {
      value = get_logical_element(
          call, operand, hermitian ? Transpose::conjugate : Transpose::transpose, row, column);
    }
  } else if (call.get_form() == Form::triangular && call.diag == Diagonal::unit) {
    value = 1;
  } else {
    value = get_element(call, operand, row, column);
    if (hermitian) value.imag(0);
  }
  return op == Transpose::conjugate ? std::conj(value) : value;
}

struct Sum {
  ExactValue value;
  long double magnitude = 0;

  void add(ExactValue scale, ExactValue term) {
    // A real factor must not turn an infinite term's zero imaginary part into NaN.
    const ExactValue scaled = scale.imag() == 0 ? scale.real() * term : scale * term;
    value += scaled;
    magnitude += std::abs(scaled.real()) + std::abs(scaled.imag());
  }
};

ExactValue multiply(ExactValue left, ExactValue right) {
  return left.imag() == 0 && right.imag() == 0 ? ExactValue{left.real() * right.real()}
                                               : left * right;
}

/// Adds `scale` times element (i, j) of the call's matrix product.
void add_product(const BlasCall& call, ExactValue scale, Index i, Index j, Sum& sum) {
  using enum Operand;
  constexpr Transpose untransposed = Transpose::none;
  const Transpose transposed =
      call.routine.get_blas_row().is_hermitian ? Transpose::conjugate : Transpose::transpose;
  for (Index l = 0; l < get_depth(call); ++l) {
    const auto get_term = [&](Operand left, Transpose left_op, Operand right, Transpose right_op) {
      return multiply(get_logical_element(call, left, left_op, i, l),
                      get_logical_element(call, right, right_op, l, j));
    };
    if (call.get_form() == Form::general) {
      sum.add(scale, get_term(a, call.trans_a, b, call.trans_b));
    } else if (call.get_form() == Form::rank_update) {
      const auto [left_op, right_op] = call.trans_a == untransposed
                                           ? std::pair{untransposed, transposed}
                                           : std::pair{transposed, untransposed};
      const bool has_two_sums = !get_shape(call, b).empty();
      sum.add(scale, get_term(a, left_op, has_two_sums ? b : a, right_op));
      const ExactValue second = call.routine.get_blas_row().is_hermitian ? std::conj(scale) : scale;
      if (has_two_sums) sum.add(second, get_term(b, left_op, a, right_op));
    } else {
      const Operand other = call.get_form() == Form::symmetric ? b : c;
      sum.add(scale, call.side == Side::left ? get_term(a, call.trans_a, other, untransposed)
                                             : get_term(other, untransposed, a, call.trans_a));
    }
  }
}

bool is_within_tolerance(ExactValue actual, const Sum& expected, long double tolerance) {
  if (std::isnan(expected.value.real())) return std::isnan(actual.real());
  if (std::isinf(expected.value.real())) return actual == expected.value;
  return std::abs(actual - expected.value) <= tolerance * expected.magnitude;
}

BlasCall make_random_call(Routine routine, Index max_size, std::mt19937& random) {
  const auto& signature = routine.get_blas_row().signature;
  const auto pick = [&](auto... choices) {
    return std::array{choices...}[random() % sizeof...(choices)];
  };
  const auto random_size = [&] { return static_cast<Index>(1 + (random() % max_size)); };
  const auto random_scalar = [&](Parameter real_form) {
    const bool is_real = !is_complex(routine.precision) || signature.has(real_form);
    return Scalar{pick(1.0, -0.75, 1.5), is_real ? 0 : pick(0.0, 0.5, -1.25)};
  };
  const auto random_transpose = [&] {
    return pick(Transpose::none, Transpose::transpose, Transpose::conjugate);
  };
  BlasCall call{.routine = routine, .m = random_size(), .n = random_size(), .k = random_size()};
  do {
    if (signature.has(Parameter::side)) call.side = pick(Side::left, Side::right);
    if (signature.has(Parameter::uplo)) call.uplo = pick(Part::upper, Part::lower);
    if (signature.has(Parameter::trans_a)) call.trans_a = random_transpose();
    if (signature.has(Parameter::trans_b)) call.trans_b = random_transpose();
    if (signature.has(Parameter::diag)) call.diag = pick(Diagonal::unit, Diagonal::non_unit);
  } while (!has_valid_options(call));
  call.alpha = random_scalar(Parameter::real_alpha);
  if (call.get_form() != Form::triangular)
    call.beta = pick(zero, one, random_scalar(Parameter::real_beta));
  return call;
}

}  // namespace

ExactValue get_element(const BlasCall& call, Operand operand, Index row, Index column) {
  const auto read = [&]<class Real>(std::array<Real, 2> parts) {
    std::memcpy(parts.data(), get_address(call, operand, row, column), call.get_element_bytes());
    return ExactValue{parts[0], parts[1]};
  };
  return is_double(call.routine.precision) ? read(std::array<double, 2>{})
                                           : read(std::array<float, 2>{});
}

void set_element(const BlasCall& call, Operand operand, Index row, Index column, ExactValue value) {
  const std::complex<double> wide{value};
  const std::complex<float> narrow{value};
  std::memcpy(get_address(call, operand, row, column),
              is_double(call.routine.precision) ? static_cast<const void*>(&wide) : &narrow,
              call.get_element_bytes());
}

Problem::Problem(Routine routine, Index max_size, std::mt19937& random)
    : Problem{make_random_call(routine, max_size, random), random} {}

Problem::Problem(const BlasCall& call, std::mt19937& random) : call_{call} {
  std::uniform_real_distribution<double> part{-1, 1};
  for (const Operand operand : all_operands) {
    const Shape stored = get_shape(call_, operand);
    if (stored.empty()) continue;
    auto& bytes = storage_[static_cast<std::size_t>(operand)];
    const Index leading_dimension = stored.rows + static_cast<Index>(random() % 2 * (random() % 9));
    bytes.assign(leading_dimension * stored.columns * call_.get_element_bytes(), std::byte{0xff});
    call_.get_matrix(operand) = {Location::from_pointer(bytes.data()), leading_dimension};
    if (operand == Operand::c && !reads_output(call_)) continue;

    const bool triangle = call_.get_form() == Form::triangular && operand == Operand::a;
    for (Index j = 0; j < stored.columns; ++j) {
      for (Index i = 0; i < stored.rows; ++i) {
        ExactValue value{part(random), part(random)};
        if (triangle) value = i == j ? value + ExactValue{3} : value / ExactValue(stored.rows);
        const bool unit = triangle && i == j && call_.diag == Diagonal::unit;
        if (is_stored(stored.part, i, j) && !unit) set_element(call_, operand, i, j, value);
      }
    }
  }
  snapshot_inputs();
}

void Problem::snapshot_inputs() { snapshot_ = storage_; }

testing::AssertionResult Problem::verify_result() const {
  const auto make_failure = [&](const std::string& message) {
    return testing::AssertionFailure() << fmt::format(
               "{}: {} {}{}{}{}{} m={} n={} k={}", message, SymbolName{call_.routine}.view(),
               static_cast<char>(call_.side), static_cast<char>(call_.uplo),
               static_cast<char>(call_.trans_a), static_cast<char>(call_.trans_b),
               static_cast<char>(call_.diag), call_.m, call_.n, call_.k);
  };
  if (storage_[0] != snapshot_[0] || storage_[1] != snapshot_[1])
    return make_failure("an input changed");

  auto expected_bytes = snapshot_[2];
  BlasCall old = call_;
  old.c.start = Location::from_pointer(snapshot_[2].data());
  const long double tolerance =
      2 * get_epsilon(call_.routine.precision) * static_cast<long double>(get_depth(call_) + 4);
  const Shape stored = get_shape(call_, Operand::c);
  // Large results are sampled, with a step that is coprime to every tile size.
  const Index step = stored.rows * stored.columns * get_depth(call_) > 1 << 22 ? 2003 : 1;

  for (Index j = 0, count = 0; j < stored.columns; ++j) {
    for (Index i = 0; i < stored.rows; ++i) {
      if (!is_stored(stored.part, i, j)) continue;
      const std::byte* address = get_address(call_, Operand::c, i, j);
      std::memcpy(&expected_bytes[address - storage_[2].data()], address,
                  call_.get_element_bytes());
      if (count++ % step != 0) continue;

      ExactValue actual = get_element(call_, Operand::c, i, j);
      Sum expected;
      if (call_.routine.family == Family::trsm) {  // by its residual
        add_product(call_, 1, i, j, expected);
        actual = to_exact(call_.alpha) * get_element(old, Operand::c, i, j);
      } else {
        add_product(old, to_exact(call_.alpha), i, j, expected);
        if (call_.beta != zero) {
          expected.add(to_exact(call_.beta),
                       get_logical_element(old, Operand::c, Transpose::none, i, j));
        }
      }
      if (!is_within_tolerance(actual, expected, tolerance)) {
        return make_failure(
            fmt::format("C({},{}) is {}, expected {}", i, j, actual.real(), expected.value.real()));
      }
    }
  }
  if (expected_bytes != storage_[2]) return make_failure("padding or the other triangle changed");
  return testing::AssertionSuccess();
}

}  // namespace offramp
