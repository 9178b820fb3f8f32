// A BLAS call, or one tile's step of it, as plain column-major data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "calls/routine.hpp"

namespace offramp {

// The values are the letters that the Fortran interface takes.
enum class Side : char { left = 'L', right = 'R' };
enum class Part : char { upper = 'U', lower = 'L', full = 'F' };
enum class Transpose : char { none = 'N', transpose = 'T', conjugate = 'C' };
enum class Diagonal : char { non_unit = 'N', unit = 'U' };

constexpr Part flip_triangle(Part part) { return part == Part::upper ? Part::lower : Part::upper; }

constexpr Transpose get_adjoint(Precision precision) {
  return is_complex(precision) ? Transpose::conjugate : Transpose::transpose;
}

struct Scalar {
  double real = 0;
  double imaginary = 0;

  constexpr bool operator==(const Scalar&) const = default;
};

inline constexpr Scalar zero{0};
inline constexpr Scalar one{1};

/// A position in a buffer. In the caller's own memory `buffer` is 0 and `offset` is the address.
struct Location {
  std::uint64_t buffer = 0;
  std::uint64_t offset = 0;
  std::uint64_t buffer_bytes = 0;  ///< for bounds checks

  /// Requires that the buffer's handle is its address, as in the caller and inside a server.
  constexpr std::uint64_t get_address() const { return buffer + offset; }
  std::byte* get_pointer() const { return reinterpret_cast<std::byte*>(get_address()); }

  constexpr Location offset_by(std::uint64_t bytes) const {
    return {buffer, offset + bytes, buffer_bytes};
  }

  constexpr bool operator==(const Location&) const = default;
  static Location from_pointer(const void* pointer) {
    return {0, reinterpret_cast<std::uint64_t>(pointer)};
  }
};

struct Matrix {
  Location start;
  std::int64_t leading_dimension = 1;  ///< elements between columns

  /// Returns the submatrix that starts at (`row`, `column`).
  constexpr Matrix get_block(std::int64_t row, std::int64_t column, Precision precision) const {
    return {start.offset_by((row + (column * leading_dimension)) * get_element_bytes(precision)),
            leading_dimension};
  }

  constexpr bool operator==(const Matrix&) const = default;
};

enum class Operand : std::uint8_t { a, b, c };
inline constexpr std::array all_operands{Operand::a, Operand::b, Operand::c};

/// The stored dimensions of an operand; 0 by 0 if the family has no such operand.
struct Shape {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Part part = Part::full;

  constexpr bool empty() const { return rows <= 0 || columns <= 0; }
};

/// What the host must do to a level-2 call's vectors, so that it has positive increments and is
/// column-major. A device ignores it.
struct VectorTransform {
  bool reverses_b = false;
  bool reverses_c = false;
  bool conjugates = false;  ///< both, before and after. `alpha` and `beta` are conjugated already
};

struct BlasCall {
  Routine routine;
  Side side = Side::left;
  Part uplo = Part::upper;
  Transpose trans_a = Transpose::none;
  Transpose trans_b = Transpose::none;
  Diagonal diag = Diagonal::non_unit;
  VectorTransform vector_transform{};
  std::int64_t m = 0;  ///< unused in a rank update, and at level 2 except in gemv
  std::int64_t n = 0;
  std::int64_t k = 0;  ///< unused in routines with a `side`
  Scalar alpha = one;
  Scalar beta = zero;
  Matrix a;
  Matrix b;
  Matrix c;
  Location workspace;  ///< optional start of a buffer, for a device that packs its operands
  std::uint64_t workspace_bytes = 0;

  constexpr Form get_form() const { return routine.get_blas_row().form; }
  constexpr std::int64_t get_element_bytes() const {
    return offramp::get_element_bytes(routine.precision);
  }

  constexpr Matrix& get_matrix(Operand operand) {
    if (operand == Operand::c) return c;
    return operand == Operand::a ? a : b;
  }
  constexpr const Matrix& get_matrix(Operand operand) const {
    return const_cast<BlasCall*>(this)->get_matrix(operand);
  }
};

/// Returns the row count of C, or the length of an output vector.
std::int64_t get_output_rows(const BlasCall& call);

/// Returns the inner dimension: the number of terms in each element of C.
std::int64_t get_depth(const BlasCall& call);

Shape get_shape(const BlasCall& call, Operand operand);

/// Whether the result depends on the initial contents of C.
bool reads_output(const BlasCall& call);

bool has_valid_options(const BlasCall& call);

/// Whether the reference BLAS would accept the arguments. Safe on untrusted bytes.
bool is_valid(const BlasCall& call);

/// Throws `bad_argument`, naming the invalid argument, unless `is_valid(call)`.
void require_valid(const BlasCall& call);

/// Whether there is nothing to multiply, so that a BLAS returns at once or only scales C.
bool is_trivial(const BlasCall& call);

/// Whether C may share elements with A or B.
bool output_overlaps_input(const BlasCall& call);

/// Counts real additions and multiplications.
double count_flops(const BlasCall& call);

}  // namespace offramp
