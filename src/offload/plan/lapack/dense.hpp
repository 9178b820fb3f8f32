// Matrix-vector arithmetic for input and result checks, always in double precision.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "base/units.hpp"
#include "offload/plan/host_matrix.hpp"

namespace offramp {

/// Calls `work` with a value of the precision's element type.
template <class Work>
auto with_element_type(Precision precision, const Work& work) {
  if (!is_complex(precision)) return is_double(precision) ? work(double{}) : work(float{});
  return is_double(precision) ? work(std::complex<double>{}) : work(std::complex<float>{});
}

inline double conjugate(double value) { return value; }
inline std::complex<double> conjugate(std::complex<double> value) { return std::conj(value); }
inline double square_magnitude(double value) { return value * value; }
inline double square_magnitude(std::complex<double> value) {
  return square_magnitude(value.real()) + square_magnitude(value.imag());
}

/// Each bit of the result depends on all of `bits`.
inline std::uint64_t mix_hash(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// A matrix that is stored as a triangle counts as Hermitian. Every sum has a fixed order.
template <class Element>
class DenseView {
 public:
  using Wide = std::conditional_t<std::is_arithmetic_v<Element>, double, std::complex<double>>;
  using Vector = std::vector<Wide>;

  DenseView(ThreadPool& thread_pool, const Matrix& matrix, Shape shape)
      : thread_pool_{thread_pool},
        data_{reinterpret_cast<const Element*>(matrix.start.get_pointer())},
        leading_dimension_{matrix.leading_dimension},
        shape_{shape} {}

  const Shape& get_shape() const { return shape_; }
  Wide at(std::int64_t row, std::int64_t column) const {
    return data_[row + (column * leading_dimension_)];
  }

  Vector multiply(const Vector& x) const {
    return reduce_rows<Wide>([&](Wide value, std::int64_t column) { return value * x[column]; });
  }

  Vector multiply_adjoint(const Vector& x) const {
    if (shape_.part != Part::full) return multiply(x);
    return reduce_columns<Wide>([&](Wide value, std::int64_t row) { return value * x[row]; });
  }

  std::vector<double> compute_squared_row_norms() const {
    return reduce_rows<double>([](Wide value, std::int64_t) { return square_magnitude(value); });
  }

  std::vector<double> compute_squared_column_norms() const {
    return reduce_columns<double>([](Wide value, std::int64_t) { return square_magnitude(value); });
  }

  /// Equal rows have equal hashes; collisions between different rows are improbable.
  std::vector<std::uint64_t> hash_rows() const { return reduce_rows<std::uint64_t>(hash_element); }
  std::vector<std::uint64_t> hash_columns() const {
    return reduce_columns<std::uint64_t>(hash_element);
  }

 private:
  static constexpr auto hash_element = [](Wide value, std::uint64_t index) {
    if (value == 0.0) return std::uint64_t{0};
    // Adding 0.0 normalizes -0.0.
    const auto get_bits = [](double part) { return std::bit_cast<std::uint64_t>(part + 0.0); };
    const std::uint64_t real = mix_hash(get_bits(std::real(value)) + (index * 0x9e3779b97f4a7c15));
    return std::is_arithmetic_v<Wide> ? real : mix_hash(real + get_bits(std::imag(value)));
  };

  /// Returns the stored rows of `column`, excluding a triangle's diagonal.
  std::pair<std::int64_t, std::int64_t> get_row_range(std::int64_t column) const {
    return {shape_.part == Part::lower ? column + 1 : 0,
            shape_.part == Part::upper ? column : shape_.rows};
  }

  template <class Work>
  void for_each_band(std::int64_t count, std::int64_t band_size, const Work& work) const {
    thread_pool_.for_each(divide_up(count, band_size), [&](std::int64_t index) {
      work(index * band_size, std::min(count, (index + 1) * band_size));
    });
  }

  /// Returns the sum of `term(element, column)` for each row.
  template <class Sum, class Term>
  std::vector<Sum> reduce_rows(const Term& term) const {
    std::vector<Sum> sums(shape_.rows);
    if (shape_.part != Part::full) {
      sums = reduce_columns<Sum>(term);  // the triangle that is not stored
      for (std::int64_t i = 0; i < shape_.rows; ++i) sums[i] += term(std::real(at(i, i)), i);
    }
    for_each_band(shape_.rows, 512, [&](std::int64_t top, std::int64_t bottom) {
      for (std::int64_t j = 0; j < shape_.columns; ++j) {
        const auto [first, end] = get_row_range(j);
        for (std::int64_t i = std::max(first, top); i < std::min(end, bottom); ++i) {
          sums[i] += term(at(i, j), j);
        }
      }
    });
    return sums;
  }

  /// Returns the sum of `term(conjugate element, row)` for each column.
  template <class Sum, class Term>
  std::vector<Sum> reduce_columns(const Term& term) const {
    std::vector<Sum> sums(shape_.columns);
    const std::int64_t band_size = divide_up<std::int64_t>(1 << 16, shape_.rows);
    for_each_band(shape_.columns, band_size, [&](std::int64_t left, std::int64_t right) {
      for (std::int64_t j = left; j < right; ++j) {
        auto [i, end] = get_row_range(j);
        std::array<Sum, 4> lanes{};  // independent, so that the additions overlap
        for (; i + 4 <= end; i += 4) {
          for (int lane = 0; lane < 4; ++lane)
            lanes[lane] += term(conjugate(at(i + lane, j)), i + lane);
        }
        for (; i < end; ++i) lanes[0] += term(conjugate(at(i, j)), i);
        sums[j] = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
      }
    });
    return sums;
  }

  ThreadPool& thread_pool_;
  const Element* data_;
  std::int64_t leading_dimension_;
  Shape shape_;
};

}  // namespace offramp
