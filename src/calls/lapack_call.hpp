// One LAPACK call as plain data, and LAPACK's contract for it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "calls/blas_call.hpp"

namespace offramp {

/// The input and output arrays. The three workspaces follow them in `Argument`.
inline constexpr auto data_arrays = [] {
  std::array<Argument, static_cast<std::size_t>(Argument::work)> arrays{};
  for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i] = static_cast<Argument>(i);
  return arrays;
}();

/// The arrays that have a leading dimension.
inline constexpr std::array matrix_arrays{Argument::a, Argument::b, Argument::z, Argument::vt};

constexpr bool has_argument(Routine routine, Argument argument) {
  const bool is_complex_only = argument == Argument::rwork || argument == Argument::lrwork;
  const bool is_real_only =
      argument == Argument::wi || (argument == Argument::iwork && routine.family == Family::geevx);
  return routine.get_lapack_row().signature.has(argument) &&
         !(is_complex(routine.precision) ? is_real_only : is_complex_only);
}

/// Members that the routine does not have keep their defaults.
struct LapackCall {
  Routine routine;
  bool is_ilp64 = false;
  /// A device may substitute another algorithm for `routine`. For geev, it need not balance.
  bool allows_any_algorithm = false;
  char jobz = 'N';
  char jobu = 'N';
  char jobvt = 'N';
  char range = 'A';
  char uplo = 'U';
  char trans = 'N';
  char diag = 'N';
  char side = 'L';
  char balanc = 'B';
  char sense = 'N';
  std::int64_t itype = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t nrhs = 0;
  std::int64_t il = 0;
  std::int64_t iu = 0;
  std::int64_t lwork = 0;
  std::int64_t lrwork = 0;
  std::int64_t liwork = 0;
  double vl = 0;
  double vu = 0;
  double abstol = 0;
  double rcond = 0;
  std::array<Matrix, static_cast<std::size_t>(Argument::lda)> arrays{};

  constexpr Matrix& operator[](Argument array) { return arrays[static_cast<std::size_t>(array)]; }
  constexpr const Matrix& operator[](Argument array) const {
    return arrays[static_cast<std::size_t>(array)];
  }

  constexpr Family get_family() const { return routine.family; }
  constexpr ProblemKind get_kind() const { return routine.get_lapack_row().kind; }

  constexpr FactorUse get_factor_use() const { return routine.get_lapack_row().factor_use; }
  constexpr bool has(Argument argument) const { return has_argument(routine, argument); }

  /// Returns m, or n if the routine takes a square matrix.
  constexpr std::int64_t get_row_count() const { return has(Argument::m) ? m : n; }
  constexpr std::int64_t get_min_dimension() const {
    return get_row_count() < n ? get_row_count() : n;
  }
  constexpr bool is_spectral() const { return get_kind() >= ProblemKind::reduction; }

  /// Returns the precision of a floating-point array.
  constexpr Precision get_precision(Argument array) const {
    const bool is_real =
        array > Argument::w || (array == Argument::w && get_kind() != ProblemKind::nonsymmetric);
    return is_real ? get_real_precision(routine.precision) : routine.precision;
  }

  constexpr bool operator==(const LapackCall&) const = default;
};

/// The parts of one array that a call reads and writes.
struct ArrayAccess {
  Shape read;
  Shape written;  ///< results only; excludes what LAPACK overwrites as scratch
  std::int64_t element_bytes = 0;

  Shape get_extent() const;
};

ArrayAccess get_array_access(const LapackCall& call, Argument array);

constexpr bool is_integer_array(Argument array) {
  return (array >= Argument::ipiv && array <= Argument::info) || array == Argument::iwork;
}

constexpr bool has_leading_dimension(Argument array) { return array <= Argument::vt; }

/// Returns gesvd's `jobu` and `jobvt`, or their equivalents for gesdd.
std::pair<char, char> get_singular_vector_jobs(const LapackCall& call);

/// Whether `call` returns eigenvectors or singular vectors.
bool computes_vectors(const LapackCall& call);

/// Returns the order of the Q that ormqr or ormtr applies.
constexpr std::int64_t get_q_order(const LapackCall& call) {
  return call.side == 'L' ? call.m : call.n;
}

/// Whether `pivots`, as an input of `call`, index only rows of its matrix.
bool are_valid_pivots(const LapackCall& call, std::span<const std::int64_t> pivots);

/// Whether LAPACK would accept all but the workspace sizes. Safe on untrusted bytes.
bool is_valid(const LapackCall& call);

/// Throws `bad_argument`, naming the invalid argument, unless `is_valid(call)`.
void require_valid(const LapackCall& call);

bool is_trivial(const LapackCall& call);
bool is_workspace_query(const LapackCall& call);

/// Returns the textbook count of real operations, for scaling between shapes of one routine.
double count_flops(const LapackCall& call);

}  // namespace offramp
