// The ScaLAPACK and PBLAS families that can be offloaded, one row each. Needs no libc.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "calls/frame.hpp"

namespace offramp {

/// A matrix is four arguments: the local array, the row and column index, and the descriptor. A
/// workspace is two: the array and its length. `c` is the output matrix: Z, or the B of p?trsm.
// clang-format off
enum class ScalapackParameter : std::uint8_t {
  a, b, c,
  work, rwork, iwork,
  side, uplo, trans_a, trans_b, diag, jobz, range,
  itype, m, n, k, nrhs, il, iu,
  alpha, beta, vl, vu, abstol, orfac,
  found, vector_count, w, ipiv, scale, ifail, iclustr, gap, info,
};
// clang-format on

struct ScalapackRow {
  Family family;
  Signature<ScalapackParameter> signature;
};

inline constexpr std::array scalapack_table = [] {
  using enum ScalapackParameter;
  using enum Family;
  // clang-format off
  return std::to_array<ScalapackRow>({
    {gemm,  {trans_a, trans_b, m, n, k, alpha, a, b, beta, c}},
    {trsm,  {side, uplo, trans_a, diag, m, n, alpha, a, c}},
    {gesv,  {n, nrhs, a, ipiv, b, info}},
    {getrf, {m, n, a, ipiv, info}},
    {potrf, {uplo, n, a, info}},
    {trtri, {uplo, diag, n, a, info}},
    {sygst, {itype, uplo, n, a, b, scale, info}},
    {syev,  {jobz, uplo, n, a, w, c, work, rwork, info}},
    {syevd, {jobz, uplo, n, a, w, c, work, rwork, iwork, info}},
    {syevr, {jobz, range, uplo, n, a, vl, vu, il, iu, found, vector_count, w, c, work, rwork, iwork,
             info}},
    {syevx, {jobz, range, uplo, n, a, vl, vu, il, iu, abstol, found, vector_count, w, orfac, c, work,
             rwork, iwork, ifail, iclustr, gap, info}},
    {sygvx, {itype, jobz, range, uplo, n, a, b, vl, vu, il, iu, abstol, found, vector_count, w,
             orfac, c, work, rwork, iwork, ifail, iclustr, gap, info}},
  });
  // clang-format on
}();

inline constexpr std::size_t scalapack_routine_count = scalapack_table.size() * 4;

/// Counters and settings are kept for each serial routine, and then for each distributed one.
inline constexpr std::size_t counter_count = routine_count + scalapack_routine_count;

/// A row of `scalapack_table` in one precision, such as pzheevd.
struct ScalapackRoutine {
  std::uint8_t index = 0;  ///< below `scalapack_routine_count`

  constexpr const ScalapackRow& get_row() const { return scalapack_table[index / 4]; }
  constexpr Routine get_serial() const {
    return {get_row().family, static_cast<Precision>(index % 4)};
  }
  constexpr std::size_t get_counter_index() const { return routine_count + index; }

  constexpr bool has(ScalapackParameter parameter) const {
    return get_row().signature.has(parameter) &&
           (parameter != ScalapackParameter::rwork || is_complex(get_serial().precision));
  }

  /// Returns the index of the first argument of `parameter`, which the routine must have.
  constexpr std::size_t get_argument_index(ScalapackParameter parameter) const {
    std::size_t argument_index = 0;
    for (const ScalapackParameter earlier : get_row().signature) {
      if (earlier == parameter) break;
      if (earlier > ScalapackParameter::iwork) {
        argument_index += 1;
      } else if (has(earlier)) {
        argument_index += earlier <= ScalapackParameter::c ? 4 : 2;
      }
    }
    return argument_index;
  }
};

/// Returns the name of the routine that has counter `index`, such as "pdgemm", or "pgemm".
constexpr SymbolName get_counter_name(std::size_t index, bool has_precision = true) {
  const bool is_distributed = index >= routine_count;
  const Routine routine = is_distributed ? ScalapackRoutine(index - routine_count).get_serial()
                                         : Routine::from_index(index);
  return {is_distributed ? "p" : "",
          has_precision ? SymbolName{routine}.view() : routine.get_family_name()};
}

/// A call's arguments, with 32-bit integers.
struct ScalapackArguments {
  ScalapackRoutine routine;
  const Word* frame = nullptr;

  /// `offset` selects among the arguments of a matrix or a workspace.
  template <class Value>
  Value* get_pointer(ScalapackParameter parameter, std::size_t offset = 0) const {
    return reinterpret_cast<Value*>(
        frame[Frame::get_integer_word(routine.get_argument_index(parameter) + offset)]);
  }

  std::int32_t read_integer(ScalapackParameter parameter, std::size_t offset = 0) const {
    return *get_pointer<std::int32_t>(parameter, offset);
  }

  /// Returns the option in upper case.
  char read_letter(ScalapackParameter parameter) const {
    const char letter = *get_pointer<char>(parameter);
    return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  }

  std::int32_t read_context() const {
    return get_pointer<std::int32_t>(ScalapackParameter::a, 3)[1];
  }

  bool is_workspace_query() const {
    using enum ScalapackParameter;
    return std::ranges::any_of(std::array{work, rwork, iwork}, [&](ScalapackParameter workspace) {
      return routine.has(workspace) && read_integer(workspace, 1) == -1;
    });
  }

  /// Returns the product of the three sizes, which all ranks share, or 0 if one is negative.
  std::uint64_t compute_work() const {
    using enum ScalapackParameter;
    const std::int64_t columns = read_integer(n);
    const std::int64_t rows = routine.has(m) ? read_integer(m) : columns;
    std::int64_t depth = routine.has(k) ? read_integer(k) : std::min(rows, columns);
    if (routine.has(side)) depth = read_letter(side) == 'L' ? rows : columns;
    if (std::min({rows, columns, depth}) < 0) return 0;
    std::uint64_t product = 0;
    return __builtin_mul_overflow(rows * columns, depth, &product) ? ~std::uint64_t{0} : product;
  }
};

/// Below this work, a call takes too little time to pay for the ranks' agreement.
constexpr std::uint64_t get_min_distributed_work(ScalapackRoutine routine) {
  return routine.has(ScalapackParameter::w) ? 1 << 21 : 1 << 27;
}

}  // namespace offramp
