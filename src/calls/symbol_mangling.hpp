// The names under which libraries export a routine. Needs no libc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "calls/routine.hpp"

namespace offramp {

/// LAPACKE's plain functions allocate their workspaces, and those that end in _work take them.
enum class Convention : std::uint8_t { fortran, cblas, lapacke, lapacke_work };

constexpr bool is_lapacke(Convention convention) { return convention >= Convention::lapacke; }

/// A mangling does not imply an integer width, which must be probed.
struct SymbolMangling {
  std::string_view prefix;
  std::string_view suffix;
  Convention convention = Convention::fortran;
  bool is_upper_case = false;

  constexpr bool applies_to(Routine routine) const {
    return convention == Convention::fortran || is_lapacke(convention) == routine.is_lapack();
  }
};

inline constexpr auto mangling_table = std::to_array<SymbolMangling>({
    {"", "_"},
    {"", "_64_"},
    {"", "_64"},
    {"", "", Convention::fortran, true},
    {"", "_64", Convention::fortran, true},
    {"", ""},
    {"scipy_", "_"},
    {"scipy_", "_64_"},
    {"cblas_", "", Convention::cblas},
    {"cblas_", "64_", Convention::cblas},
    {"cblas_", "_64", Convention::cblas},
    {"scipy_cblas_", "", Convention::cblas},
    {"scipy_cblas_", "64_", Convention::cblas},
    {"LAPACKE_", "", Convention::lapacke},
    {"LAPACKE_", "_64", Convention::lapacke},
    {"LAPACKE_", "_work", Convention::lapacke_work},
    {"LAPACKE_", "_work_64", Convention::lapacke_work},
});

inline constexpr const SymbolMangling& default_mangling = mangling_table[0];
inline constexpr const SymbolMangling& ilp64_mangling = mangling_table[1];
inline constexpr const SymbolMangling& upper_case_mangling = mangling_table[3];
inline constexpr const SymbolMangling& bare_mangling = mangling_table[5];

constexpr std::string_view get_prefix(Precision precision) {
  return {&"sdcz"[static_cast<std::size_t>(precision)], 1};
}

class SymbolName {
 public:
  constexpr explicit SymbolName(Routine routine, const SymbolMangling& mangling = bare_mangling)
      : SymbolName(routine == fft_routine ? "" : get_prefix(routine.precision),
                   routine.get_family_name(), mangling) {}

  constexpr SymbolName(std::string_view precision_prefix, std::string_view family_name,
                       const SymbolMangling& mangling) {
    append(mangling.prefix);
    append(precision_prefix, mangling.is_upper_case);
    append(family_name, mangling.is_upper_case);
    append(mangling.suffix);
  }

  /// Concatenates `parts`.
  constexpr SymbolName(std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts) append(part);
  }

  constexpr std::string_view view() const { return {characters_.data(), size_}; }
  constexpr const char* c_str() const { return characters_.data(); }

 private:
  constexpr void append(std::string_view text, bool upper_case = false) {
    for (const char letter : text) {
      characters_[size_++] =
          upper_case && letter >= 'a' ? static_cast<char>(letter - 'a' + 'A') : letter;
    }
  }

  std::array<char, 40> characters_{};
  std::size_t size_ = 0;
};

}  // namespace offramp
