// The LAPACK families that can be offloaded, one row each. Needs no libc.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "calls/signature.hpp"

namespace offramp {

/// LAPACK's names, except that C is `b`; U and VR are `z`; VL is `vt`; S, D and WR are `w`; TAUQ is
/// `tau`; JPVT is `ipiv`; the output M is `found`; JOBVR is `jobz` and JOBVL is `jobvt`.
// clang-format off
enum class Argument : std::uint8_t {
  a, b, z, vt, tau, taup, w, wi, e, scale, abnrm, rconde, rcondv,  // floating-point arrays
  ipiv, isuppz, ifail, found, rank, ilo, ihi, info,                // integer arrays
  work, rwork, iwork,
  lda, ldb, ldz, ldvt,
  jobz, jobu, jobvt, range, uplo, trans, diag, side, balanc, sense,
  itype, m, n, k, nrhs, il, iu, lwork, lrwork, liwork,
  vl, vu, abstol, rcond,
};
// clang-format on

/// Problems of one kind share their checks.
// clang-format off
enum class ProblemKind : std::uint8_t {
  lu, cholesky, triangular, indefinite, standard_form, qr,
  reduction, least_squares,    // from here on, the results include or depend on the spectrum
  eigen, svd, nonsymmetric,    // and from here on, they may include vectors
};
// clang-format on

/// How a routine uses A. `ipiv` and `tau` are outputs of `factorize`, and otherwise inputs.
enum class FactorUse : std::uint8_t {
  factorize,  ///< A is an ordinary matrix
  apply,      ///< A holds factors, and is only read
  expand,     ///< A holds factors, and is overwritten with an inverse or with Q
};

/// The textbook operation count for real data, as multiples of four terms. With s = min(m, n) and
/// l = max(m, n):
struct FlopCount {
  double lu = 0;             ///< s^2 (l - s/3)
  double solve = 0;          ///< 2 s l (nrhs + the number of reflectors to apply)
  double cube = 0;           ///< s^3
  double vector_factor = 1;  ///< multiplies the sum if the call computes vectors
};

struct LapackRow {
  std::string_view name;  ///< equal to `complex_name` if there is no real routine
  std::string_view complex_name;
  ProblemKind kind;
  FactorUse factor_use;
  FlopCount flops;
  Signature<Argument> signature;
};

inline constexpr std::array lapack_table = [] {
  using enum Argument;
  using enum ProblemKind;
  using enum FactorUse;
  constexpr FlopCount eigen_flops{0, 0, 2, 3};
  constexpr FlopCount svd_flops{2, 0, 1, 5};
  constexpr FlopCount nonsymmetric_flops{0, 0, 10, 2.5};
  // clang-format off
  return std::to_array<LapackRow>({
    {"gesv",  "", lu, factorize, {1, 1}, {n, nrhs, a, lda, ipiv, b, ldb, info}},
    {"getrf", "", lu, factorize, {1},    {m, n, a, lda, ipiv, info}},
    {"getrs", "", lu, apply,     {0, 1}, {trans, n, nrhs, a, lda, ipiv, b, ldb, info}},
    {"getri", "", lu, expand,    {2},    {n, a, lda, ipiv, work, lwork, info}},

    {"posv",  "", cholesky, factorize, {0.5, 1}, {uplo, n, nrhs, a, lda, b, ldb, info}},
    {"potrf", "", cholesky, factorize, {0.5},    {uplo, n, a, lda, info}},
    {"potrs", "", cholesky, apply,     {0, 1},   {uplo, n, nrhs, a, lda, b, ldb, info}},
    {"potri", "", cholesky, expand,    {1},      {uplo, n, a, lda, info}},

    {"trtrs", "", triangular, apply,  {0, 0.5}, {uplo, trans, diag, n, nrhs, a, lda, b, ldb, info}},
    {"trtri", "", triangular, expand, {0.5},    {uplo, diag, n, a, lda, info}},

    {"sysv",  "", indefinite, factorize, {0.5, 1},
     {uplo, n, nrhs, a, lda, ipiv, b, ldb, work, lwork, info}},
    {"sytrf", "", indefinite, factorize, {0.5},  {uplo, n, a, lda, ipiv, work, lwork, info}},
    {"sytrs", "", indefinite, apply,     {0, 1}, {uplo, n, nrhs, a, lda, ipiv, b, ldb, info}},
    {"hesv",  "hesv",  indefinite, factorize, {0.5, 1},
     {uplo, n, nrhs, a, lda, ipiv, b, ldb, work, lwork, info}},
    {"hetrf", "hetrf", indefinite, factorize, {0.5},  {uplo, n, a, lda, ipiv, work, lwork, info}},
    {"hetrs", "hetrs", indefinite, apply,     {0, 1}, {uplo, n, nrhs, a, lda, ipiv, b, ldb, info}},

    {"sygst", "hegst", standard_form, factorize, {0, 0, 1}, {itype, uplo, n, a, lda, b, ldb, info}},

    {"geqrf", "",      qr, factorize, {2},    {m, n, a, lda, tau, work, lwork, info}},
    {"geqp3", "",      qr, factorize, {2},    {m, n, a, lda, ipiv, tau, work, lwork, rwork, info}},
    {"orgqr", "ungqr", qr, expand,    {0, 1}, {m, n, k, a, lda, tau, work, lwork, info}},
    {"ormqr", "unmqr", qr, apply,     {0, 1},
     {side, trans, m, n, k, a, lda, tau, b, ldb, work, lwork, info}},
    {"ormtr", "unmtr", qr, apply,     {0, 1},
     {side, uplo, trans, m, n, a, lda, tau, b, ldb, work, lwork, info}},

    {"sytrd", "hetrd", reduction, factorize, {2}, {uplo, n, a, lda, w, e, tau, work, lwork, info}},
    {"gebrd", "",      reduction, factorize, {4},
     {m, n, a, lda, w, e, tau, taup, work, lwork, info}},

    {"gels",  "", least_squares, factorize, {2, 2},
     {trans, m, n, nrhs, a, lda, b, ldb, work, lwork, info}},
    {"gelsd", "", least_squares, factorize, {2, 2, 2},
     {m, n, nrhs, a, lda, b, ldb, w, rcond, rank, work, lwork, rwork, iwork, info}},

    {"syev",  "heev",  eigen, factorize, eigen_flops,
     {jobz, uplo, n, a, lda, w, work, lwork, rwork, info}},
    {"syevd", "heevd", eigen, factorize, eigen_flops,
     {jobz, uplo, n, a, lda, w, work, lwork, rwork, lrwork, iwork, liwork, info}},
    {"syevr", "heevr", eigen, factorize, eigen_flops,
     {jobz, range, uplo, n, a, lda, vl, vu, il, iu, abstol, found, w, z, ldz, isuppz, work, lwork,
      rwork, lrwork, iwork, liwork, info}},
    {"syevx", "heevx", eigen, factorize, eigen_flops,
     {jobz, range, uplo, n, a, lda, vl, vu, il, iu, abstol, found, w, z, ldz, work, lwork, rwork,
      iwork, ifail, info}},
    {"sygv",  "hegv",  eigen, factorize, eigen_flops,
     {itype, jobz, uplo, n, a, lda, b, ldb, w, work, lwork, rwork, info}},
    {"sygvd", "hegvd", eigen, factorize, eigen_flops,
     {itype, jobz, uplo, n, a, lda, b, ldb, w, work, lwork, rwork, lrwork, iwork, liwork, info}},
    {"sygvx", "hegvx", eigen, factorize, eigen_flops,
     {itype, jobz, range, uplo, n, a, lda, b, ldb, vl, vu, il, iu, abstol, found, w, z, ldz, work,
      lwork, rwork, iwork, ifail, info}},

    {"gesvd", "", svd, factorize, svd_flops,
     {jobu, jobvt, m, n, a, lda, w, z, ldz, vt, ldvt, work, lwork, rwork, info}},
    {"gesdd", "", svd, factorize, svd_flops,
     {jobz, m, n, a, lda, w, z, ldz, vt, ldvt, work, lwork, rwork, iwork, info}},

    {"geev",  "", nonsymmetric, factorize, nonsymmetric_flops,
     {jobvt, jobz, n, a, lda, w, wi, vt, ldvt, z, ldz, work, lwork, rwork, info}},
    {"geevx", "", nonsymmetric, factorize, nonsymmetric_flops,
     {balanc, jobvt, jobz, sense, n, a, lda, w, wi, vt, ldvt, z, ldz, ilo, ihi, scale, abnrm,
      rconde, rcondv, work, lwork, rwork, iwork, info}},
  });
  // clang-format on
}();

}  // namespace offramp
