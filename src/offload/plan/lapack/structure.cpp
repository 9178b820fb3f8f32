#include "offload/plan/lapack/structure.hpp"

#include <algorithm>

namespace offramp {
namespace {

/// The part of a matrix below its diagonal.
class LowerPart {
 public:
  using Predicate = std::function<bool(std::int64_t, std::int64_t)>;

  LowerPart(std::int64_t row_count, std::int64_t column_count, Predicate is_significant)
      : row_count_{row_count},
        column_count_{column_count},
        is_significant_{std::move(is_significant)} {}

  /// Whether the block of all rows from some i and all columns before some j is negligible, and
  /// is either large or reaches almost to the diagonal.
  bool has_negligible_block() const {
    const std::int64_t narrow_band =
        std::min<std::int64_t>(8, std::min(row_count_, column_count_) / 8);
    std::int64_t first_row = 0;
    for (std::int64_t j = 1; j < std::min(row_count_, column_count_ + 1); ++j) {
      std::int64_t end = row_count_;
      while (end > std::max(first_row, j) && !is_significant_(end - 1, j - 1)) --end;
      first_row = end;
      if (first_row == row_count_) return false;
      if (first_row - j <= narrow_band) return true;
      if (16 * (row_count_ - first_row) * j >= row_count_ * column_count_) return true;
    }
    return false;
  }

  /// Whether few rows or few columns hold all of the corner quarter, as in a band with periodic
  /// boundaries or with a dense border.
  bool has_nearly_empty_corner() const {
    const std::int64_t corner_rows = row_count_ / 2;
    const std::int64_t corner_columns = column_count_ / 2;
    const auto count_occupied = [](std::int64_t line_count, std::int64_t length, const auto& test) {
      std::int64_t occupied_count = 0;
      for (std::int64_t line = 0; line < line_count; ++line) {
        std::int64_t index = 0;
        while (index < length && !test(line, index)) ++index;
        occupied_count += index < length ? 1 : 0;
      }
      return occupied_count;
    };
    const auto by_row = [&](std::int64_t i, std::int64_t j) {
      return is_significant_(row_count_ - 1 - i, j);
    };
    const auto by_column = [&](std::int64_t j, std::int64_t i) { return by_row(i, j); };
    return 8 * count_occupied(corner_columns, corner_rows, by_column) < corner_columns ||
           8 * count_occupied(corner_rows, corner_columns, by_row) < corner_rows;
  }

 private:
  std::int64_t row_count_;
  std::int64_t column_count_;
  Predicate is_significant_;
};

}  // namespace

bool has_negligible_corner(Shape shape,
                           const std::function<bool(std::int64_t, std::int64_t)>& is_significant) {
  const auto has_corner = [](const LowerPart& part) {
    return part.has_negligible_block() || part.has_nearly_empty_corner();
  };
  const auto transposed = [&](std::int64_t i, std::int64_t j) { return is_significant(j, i); };
  return (shape.part != Part::upper && has_corner({shape.rows, shape.columns, is_significant})) ||
         (shape.part != Part::lower && has_corner({shape.columns, shape.rows, transposed}));
}

}  // namespace offramp
