// Fourier transforms as plain data. Needs no libc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "calls/blas_call.hpp"

namespace offramp {

enum class FftKind : std::uint8_t { forward, backward, real_to_complex, complex_to_real };

inline constexpr std::size_t max_fft_rank = 3;

/// The sizes of one transform, in row-major order.
struct FftShape {
  FftKind kind = FftKind::forward;
  bool is_double = false;
  std::size_t rank = 0;
  std::array<std::int64_t, max_fft_rank> sizes{};

  constexpr bool is_real() const { return kind >= FftKind::real_to_complex; }

  /// Returns the precision of the input's or the output's elements.
  constexpr Precision get_precision(bool is_input) const {
    const auto real_kind = is_input ? FftKind::real_to_complex : FftKind::complex_to_real;
    const Precision complex = is_double ? Precision::z : Precision::c;
    return kind == real_kind ? get_real_precision(complex) : complex;
  }

  /// The complex side of a real transform keeps only half of its last dimension.
  constexpr std::int64_t get_stored_size(std::size_t dimension, bool is_input) const {
    const bool is_halved =
        is_real() && dimension + 1 == rank && is_complex(get_precision(is_input));
    return is_halved ? (sizes[dimension] / 2) + 1 : sizes[dimension];
  }

  constexpr std::int64_t get_stored_bytes(bool is_input) const {
    std::int64_t bytes = get_element_bytes(get_precision(is_input));
    for (std::size_t dimension = 0; dimension < rank; ++dimension) {
      bytes *= get_stored_size(dimension, is_input);
    }
    return bytes;
  }

  constexpr auto operator<=>(const FftShape&) const = default;
};

/// Returns the conventional count: 5 N log2 N for a complex transform.
inline double count_flops(const FftShape& shape, std::int64_t count) {
  double point_count = 1;
  for (std::size_t i = 0; i < shape.rank; ++i) point_count *= static_cast<double>(shape.sizes[i]);
  return (shape.is_real() ? 2.5 : 5) * point_count * __builtin_log2(point_count) *
         static_cast<double>(count);
}

/// A device command for `count` contiguous transforms. Complex ones are in place. Real ones are out
/// of place and may overwrite their input; a complex input must be Hermitian.
struct FftCommand {
  FftShape shape;
  std::int64_t count = 1;
  Location input;
  Location output;
  Location workspace;
};

/// Strides are in elements of the respective array, and may be negative.
struct Dimension {
  std::int64_t size = 1;
  std::int64_t input_stride = 0;
  std::int64_t output_stride = 0;

  constexpr std::int64_t get_stride(bool is_input) const {
    return is_input ? input_stride : output_stride;
  }
};

inline constexpr std::uint32_t fftw_estimate_flag = 1U << 6;

/// How an array stores its elements, and how their values relate to those of the transform.
struct ElementFormat {
  char kind = 'f';  ///< of a component: 'f', 'i' or 'u', as in numpy
  std::uint8_t component_bytes = 0;
  std::uint8_t component_count = 1;  ///< 2 if complex
  bool is_byte_swapped = false;
  bool is_conjugated = false;
  double scale = 1;

  constexpr bool operator==(const ElementFormat&) const = default;
};

/// One execution of a program's FFTW plan, or one call of numpy.fft or scipy.fft.
struct FftCall {
  static constexpr std::size_t max_loops = 4;

  std::uint64_t point_count = 1;  ///< total over the batch
  bool is_supported = false;      ///< if false, the members below are undefined
  FftShape shape;
  std::array<Dimension, max_fft_rank> dimensions{};
  std::size_t loop_count = 0;
  std::array<Dimension, max_loops> loop_dimensions{};
  Location input;
  Location output;
  std::uint32_t flags = 0;
  std::int64_t planner_thread_count = 0;
  /// Set if the host would not use the intercepted library: its time, relative to FFTW's.
  std::optional<double> relative_host_time;
  std::optional<ElementFormat> input_format;  ///< by default, the transform's own
  std::optional<ElementFormat> output_format;
  /// How many elements at the end of each dimension the input lacks. They are zeros.
  std::array<std::int64_t, max_fft_rank> padding{};

  constexpr std::span<const Dimension> get_loops() const {
    return {loop_dimensions.data(), loop_count};
  }

  constexpr std::int64_t get_batch_count() const {
    std::int64_t transform_count = 1;
    for (const Dimension& loop : get_loops()) transform_count *= loop.size;
    return transform_count;
  }
};

}  // namespace offramp
