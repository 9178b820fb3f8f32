// The routines that Offramp can offload. Needs no libc, so the loader module shares it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "calls/blas_table.hpp"
#include "calls/lapack_table.hpp"

namespace offramp {

enum class Precision : std::uint8_t { s, d, c, z };

constexpr bool is_complex(Precision precision) { return precision >= Precision::c; }

constexpr bool is_double(Precision precision) {
  return precision == Precision::d || precision == Precision::z;
}

constexpr std::int64_t get_element_bytes(Precision precision) {
  return std::int64_t{is_double(precision) ? 8 : 4} * (is_complex(precision) ? 2 : 1);
}

constexpr Precision get_real_precision(Precision precision) {
  return is_double(precision) ? Precision::d : Precision::s;
}

constexpr double get_epsilon(Precision precision) {
  return is_double(precision) ? 0x1p-52 : 0x1p-23;
}

/// The rows of `blas_table`, then those of `lapack_table`, then the FFT. A LAPACK family has its
/// real name: syev includes heev. A row needs no enumerator: see `get_family`.
// clang-format off
enum class Family : std::uint8_t {
  gemm, symm, hemm, syrk, herk, syr2k, her2k, trmm, trsm,
  gemv, symv, hemv, trmv, trsv,
  gesv, getrf, getrs, getri, posv, potrf, potrs, potri, trtrs, trtri,
  sysv, sytrf, sytrs, hesv, hetrf, hetrs, sygst,
  geqrf, geqp3, orgqr, ormqr, ormtr, sytrd, gebrd, gels, gelsd,
  syev, syevd, syevr, syevx, sygv, sygvd, sygvx, gesvd, gesdd, geev, geevx,
  fft = blas_table.size() + lapack_table.size(),
};
// clang-format on

inline constexpr std::size_t family_count = static_cast<std::size_t>(Family::fft) + 1;

/// Returns the family of a row's `name`. Any other name than "fft" fails to compile.
consteval Family get_family(std::string_view name) {
  std::size_t index = 0;
  for (const BlasRow& row : blas_table) {
    if (row.name == name) return static_cast<Family>(index);
    ++index;
  }
  for (const LapackRow& row : lapack_table) {
    if (row.name == name) return static_cast<Family>(index);
    ++index;
  }
  if (name != "fft") __builtin_trap();
  return Family::fft;
}

static_assert(get_family("gesv") == Family::gesv && get_family("geevx") == Family::geevx);

/// All FFTs count as one routine, which has the last index.
inline constexpr std::size_t routine_count = (static_cast<std::size_t>(Family::fft) * 4) + 1;

/// A family in one precision, such as zgemm.
struct Routine {
  Family family = Family::gemm;
  Precision precision = Precision::s;

  static constexpr Routine from_index(std::size_t index) {
    return {static_cast<Family>(index / 4), static_cast<Precision>(index % 4)};
  }

  /// Returns a table index below `routine_count`.
  constexpr std::size_t get_index() const {
    return (static_cast<std::size_t>(family) * 4) + static_cast<std::size_t>(precision);
  }

  // These are false for the gaps in the numbering, such as dherk, and for values out of range.
  constexpr bool is_level3() const { return is_blas() && family < Family::gemv; }
  constexpr bool is_level2() const { return is_blas() && family >= Family::gemv; }
  constexpr bool is_blas() const {
    return family < Family::gesv && precision <= Precision::z &&
           (is_complex(precision) || !get_blas_row().is_hermitian);
  }
  constexpr bool is_lapack() const {
    return family >= Family::gesv && family < Family::fft && precision <= Precision::z &&
           (is_complex(precision) || get_lapack_row().name != get_lapack_row().complex_name);
  }

  /// An FFT counts as complex.
  constexpr bool is_valid() const {
    return is_blas() || is_lapack() || (family == Family::fft && is_complex(precision));
  }

  constexpr const BlasRow& get_blas_row() const {
    return blas_table[static_cast<std::size_t>(family)];
  }
  constexpr const LapackRow& get_lapack_row() const {
    return lapack_table[static_cast<std::size_t>(family) - blas_table.size()];
  }

  /// Returns the name without the precision prefix.
  constexpr std::string_view get_family_name() const {
    if (family == Family::fft) return "fft";
    if (family < Family::gesv) return get_blas_row().name;
    const bool has_complex_name = is_complex(precision) && !get_lapack_row().complex_name.empty();
    return has_complex_name ? get_lapack_row().complex_name : get_lapack_row().name;
  }

  constexpr Routine with_family(Family other) const { return {other, precision}; }
  constexpr bool operator==(const Routine&) const = default;
};

inline constexpr Routine fft_routine{Family::fft};

/// The routines that exist from family `First` up to, but excluding, `End`.
template <Family First, Family End>
inline constexpr auto routines_between = [] {
  constexpr auto for_each_routine = [](const auto& visit) {
    for (auto i = Routine{First}.get_index(); i < Routine{End}.get_index(); ++i) {
      if (Routine::from_index(i).is_blas() || Routine::from_index(i).is_lapack())
        visit(Routine::from_index(i));
    }
  };
  constexpr std::size_t count = [for_each_routine] {
    std::size_t valid_count = 0;
    for_each_routine([&](Routine) { ++valid_count; });
    return valid_count;
  }();
  std::array<Routine, count> routines{};
  std::size_t next = 0;
  for_each_routine([&](Routine routine) { routines[next++] = routine; });
  return routines;
}();

inline constexpr auto level3_routines = routines_between<Family::gemm, Family::gemv>;
inline constexpr auto blas_routines = routines_between<Family::gemm, Family::gesv>;
inline constexpr auto lapack_routines = routines_between<Family::gesv, Family::fft>;
inline constexpr auto linear_algebra_routines = routines_between<Family::gemm, Family::fft>;

}  // namespace offramp
