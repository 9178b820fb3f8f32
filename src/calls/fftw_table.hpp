// The FFTW entry points that Offramp intercepts, and their symbol names. Needs no libc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "calls/symbol_mangling.hpp"

namespace offramp {

// clang-format off
enum class FftwCall : std::uint8_t {
  plan_1d, plan_2d, plan_3d, plan_ranked, plan_many, plan_guru, plan_guru64,
  execute, execute_on_arrays, destroy, cleanup, set_threads,
};
// clang-format on

/// `other` plans are intercepted only so that the report can give their skip reason.
enum class FftwData : std::uint8_t { complex, real_to_complex, complex_to_real, other };

struct FftwRow {
  std::string_view stem;
  std::string_view data_name;
  std::string_view ending;
  FftwCall call;
  FftwData data = FftwData::complex;
};

inline constexpr auto fftw_table = [] {
  using enum FftwCall;
  constexpr std::array<std::string_view, 4> data_names{"dft", "dft_r2c", "dft_c2r", "r2r"};
  constexpr auto planners = std::to_array<FftwRow>({
      {"plan_", "", "_1d", plan_1d},
      {"plan_", "", "_2d", plan_2d},
      {"plan_", "", "_3d", plan_3d},
      {"plan_", "", "", plan_ranked},
      {"plan_many_", "", "", plan_many},
      {"plan_guru_", "", "", plan_guru},
      {"plan_guru64_", "", "", plan_guru64},
  });
  constexpr auto others = std::to_array<FftwRow>({
      {"execute", "", "", execute},
      {"execute_", "dft", "", execute_on_arrays, FftwData::complex},
      {"execute_", "dft_r2c", "", execute_on_arrays, FftwData::real_to_complex},
      {"execute_", "dft_c2r", "", execute_on_arrays, FftwData::complex_to_real},
      {"destroy_plan", "", "", destroy},
      {"cleanup", "", "", cleanup},
      {"cleanup_threads", "", "", cleanup},
      {"plan_with_nthreads", "", "", set_threads},
  });
  std::array<FftwRow, others.size() + (planners.size() * data_names.size())> rows{};
  auto* next = std::ranges::copy(others, rows.begin()).out;
  for (const FftwRow& planner : planners) {
    for (std::size_t data = 0; data < data_names.size(); ++data) {
      *next++ = {planner.stem, data_names[data], planner.ending, planner.call,
                 static_cast<FftwData>(data)};
    }
  }
  return rows;
}();

/// The number of execute functions, which are the first rows of the table.
inline constexpr std::size_t fftw_execute_rows = 4;

struct FftwMangling {
  std::string_view prefix;
  std::string_view suffix;
  bool is_double;

  constexpr bool is_fortran() const { return !suffix.empty(); }
};

inline constexpr auto fftw_manglings = std::to_array<FftwMangling>({
    {"fftw_", "", true},
    {"fftwf_", "", false},
    {"dfftw_", "_", true},
    {"sfftw_", "_", false},
    {"dfftw_", "__", true},
    {"sfftw_", "__", false},
});

constexpr SymbolName get_fftw_name(const FftwRow& row, const FftwMangling& mangling) {
  return {mangling.prefix, row.stem, row.data_name, row.ending, mangling.suffix};
}

}  // namespace offramp
