// The fraction of a device's peak rate that a library reaches, by routine and size. Needs no libc.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "calls/routine.hpp"

namespace offramp {

/// Matrix orders. An FFT counts as a square matrix with the same number of points.
inline constexpr std::array<std::int64_t, 5> efficiency_sizes{32, 128, 512, 2048, 8192};

/// One value for each of `efficiency_sizes`. All are 0 if the library lacks the routine.
using EfficiencyCurve = std::array<float, efficiency_sizes.size()>;

class EfficiencyTable {
 public:
  struct Row {
    /// `name` is that of a family, followed by "+" for calls that compute vectors.
    consteval Row(std::string_view name, EfficiencyCurve real_curve = {},
                  EfficiencyCurve complex_curve = {})
        : has_vectors{name.ends_with('+')},
          family{get_family(name.substr(0, name.size() - (has_vectors ? 1 : 0)))},
          curves{real_curve, complex_curve} {}

    bool has_vectors;
    Family family;
    std::array<EfficiencyCurve, 2> curves;
  };

  EfficiencyTable() = default;

  /// A LAPACK family that has no row takes the first nonzero one of the same `ProblemKind`.
  constexpr EfficiencyTable(std::initializer_list<Row> rows) {
    for (const Row& row : rows) {
      const Routine routine{row.family, Precision::z};
      if (!routine.is_lapack() || row.curves[0][0] == 0) continue;
      const ProblemKind kind = routine.get_lapack_row().kind;
      for (std::size_t index = blas_table.size(); const LapackRow& other : lapack_table) {
        if (other.kind == kind && curves_[index][row.has_vectors][0][0] == 0)
          curves_[index][row.has_vectors] = row.curves;
        ++index;
      }
    }
    for (const Row& row : rows)
      curves_[static_cast<std::size_t>(row.family)][row.has_vectors] = row.curves;
  }

  constexpr auto& get_curve(this auto& self, Routine routine, bool has_vectors) {
    return self.curves_[static_cast<std::size_t>(routine.family)][has_vectors]
                       [is_complex(routine.precision)];
  }

 private:
  std::array<std::array<std::array<EfficiencyCurve, 2>, 2>, family_count> curves_{};
};

}  // namespace offramp
