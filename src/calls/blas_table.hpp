// The families of level-3 BLAS and then of level 2, in the order of `Family`. Needs no libc.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "calls/signature.hpp"

namespace offramp {

/// The parameters of the Fortran interface. The output matrix is always `c`, even where the
/// BLAS calls it B. A vector is a matrix of one row, whose leading dimension is its increment.
// clang-format off
enum class Parameter : std::uint8_t {
  side, uplo, trans_a, trans_b, diag,
  m, n, k,
  alpha, real_alpha, beta, real_beta,
  a, lda, b, ldb, c, ldc,
};
// clang-format on

/// Families of one form share their shapes and their tile algorithm.
enum class Form : std::uint8_t {
  general,      ///< C = alpha op(A) op(B) + beta C
  symmetric,    ///< the same, with A stored as one triangle
  rank_update,  ///< the same, with C stored as one triangle
  triangular,   ///< C = alpha op(A) C, or the inverse, with A triangular
};

struct BlasRow {
  std::string_view name;
  Form form;
  bool is_hermitian;
  Signature<Parameter> signature;
};

inline constexpr std::array blas_table = [] {
  using enum Parameter;
  using enum Form;
  // clang-format off
  return std::to_array<BlasRow>({
    {"gemm",  general,     false, {trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc}},
    {"symm",  symmetric,   false, {side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc}},
    {"hemm",  symmetric,   true,  {side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc}},
    {"syrk",  rank_update, false, {uplo, trans_a, n, k, alpha, a, lda, beta, c, ldc}},
    {"herk",  rank_update, true,  {uplo, trans_a, n, k, real_alpha, a, lda, real_beta, c, ldc}},
    {"syr2k", rank_update, false, {uplo, trans_a, n, k, alpha, a, lda, b, ldb, beta, c, ldc}},
    {"her2k", rank_update, true,  {uplo, trans_a, n, k, alpha, a, lda, b, ldb, real_beta, c, ldc}},
    {"trmm",  triangular,  false, {side, uplo, trans_a, diag, m, n, alpha, a, lda, c, ldc}},
    {"trsm",  triangular,  false, {side, uplo, trans_a, diag, m, n, alpha, a, lda, c, ldc}},

    {"gemv",  general,     false, {trans_a, m, n, alpha, a, lda, b, ldb, beta, c, ldc}},
    {"symv",  symmetric,   false, {uplo, n, alpha, a, lda, b, ldb, beta, c, ldc}},
    {"hemv",  symmetric,   true,  {uplo, n, alpha, a, lda, b, ldb, beta, c, ldc}},
    {"trmv",  triangular,  false, {uplo, trans_a, diag, n, a, lda, c, ldc}},
    {"trsv",  triangular,  false, {uplo, trans_a, diag, n, a, lda, c, ldc}},
  });
  // clang-format on
}();

}  // namespace offramp
