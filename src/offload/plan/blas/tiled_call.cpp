#include "offload/plan/blas/tiled_call.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/units.hpp"

namespace offramp {
namespace {

std::vector<Range> split_range(Range range, std::int64_t size) {
  std::vector<Range> ranges;
  const std::int64_t end = range.start + range.size;
  for (std::int64_t start = range.start; start < end; start += size) {
    ranges.push_back({start, std::min(size, end - start)});
  }
  return ranges;
}

/// A stored block of an operand, and the transposition that yields the requested block.
struct Factor {
  Operand source;
  Matrix matrix;
  Transpose transpose;
};

Matrix get_block(const BlasCall& call, Operand operand, Range rows, Range columns) {
  const Matrix& matrix = call.get_matrix(operand);
  const std::int64_t element_offset = rows.start + (columns.start * matrix.leading_dimension);
  return {matrix.start.offset_by(element_offset * call.get_element_bytes()),
          matrix.leading_dimension};
}

/// Returns block (`rows`, `columns`) of op(operand).
Factor get_factor(const BlasCall& call, Operand operand, Transpose op, Range rows, Range columns) {
  if (op != Transpose::none) std::swap(rows, columns);
  return {operand, get_block(call, operand, rows, columns), op};
}

TileStep make_gemm_step(const BlasCall& call, const Tile& tile, Range inner, const Factor& left,
                        const Factor& right, Scalar alpha, Scalar beta) {
  return {{.routine = call.routine.with_family(Family::gemm),
           .trans_a = left.transpose,
           .trans_b = right.transpose,
           .m = tile.rows.size,
           .n = tile.columns.size,
           .k = inner.size,
           .alpha = alpha,
           .beta = beta,
           .a = left.matrix,
           .b = right.matrix,
           .c = get_block(call, Operand::c, tile.rows, tile.columns)},
          left.source,
          right.source};
}

/// Returns the transposition under which the call's symmetric or Hermitian matrix is invariant.
Transpose get_symmetry_transpose(const BlasCall& call) {
  return call.routine.get_blas_row().is_hermitian ? Transpose::conjugate : Transpose::transpose;
}

/// Returns the rows of `tile` if A is on the left, otherwise its columns.
Range get_range_along_a(const BlasCall& call, const Tile& tile) {
  return call.side == Side::left ? tile.rows : tile.columns;
}

}  // namespace

std::vector<std::vector<Tile>> TiledCall::partition_tiles(std::span<const double> weights) const {
  const std::int64_t m = get_output_rows(call_);
  const Form form = call_.get_form();
  const bool by_rows = form == Form::triangular
                           ? call_.side == Side::right
                           : divide_up(m, tiling_.rows) > divide_up(call_.n, tiling_.columns);
  const std::int64_t length = by_rows ? m : call_.n;
  const std::int64_t tile_size = by_rows ? tiling_.rows : tiling_.columns;
  const auto tile_count = static_cast<double>(divide_up(length, tile_size));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);

  std::vector<std::vector<Tile>> lists;
  double sum = 0;
  std::int64_t start = 0;
  for (const double weight : weights) {
    double fraction = std::min(1.0, (sum += weight) / total);
    if (form == Form::rank_update) {  // only a triangle of C is computed
      fraction = call_.uplo == Part::upper ? std::sqrt(fraction) : 1 - std::sqrt(1 - fraction);
    }
    const std::int64_t end =
        std::min<std::int64_t>(length, std::llround(fraction * tile_count) * tile_size);
    const Range share{start, end - start};
    lists.push_back(by_rows ? list_tiles(share, {0, call_.n}) : list_tiles({0, m}, share));
    start = end;
  }
  return lists;
}

std::vector<Tile> TiledCall::list_tiles(Range rows, Range columns) const {
  std::vector<Range> row_ranges = split_range(rows, tiling_.rows);
  std::vector<Range> column_ranges = split_range(columns, tiling_.columns);
  std::vector<Tile> tiles;

  if (call_.get_form() == Form::triangular) {
    const bool left = call_.side == Side::left;
    std::vector<Range>& along_a = left ? row_ranges : column_ranges;
    // trmm must read a tile before it is overwritten, and trsm after.
    if (sums_over_later_tiles() == (call_.routine.family == Family::trsm)) {
      std::ranges::reverse(along_a);
    }
    for (const Range free_range : left ? column_ranges : row_ranges) {
      for (const Range bound_range : along_a)
        tiles.push_back(left ? Tile{bound_range, free_range} : Tile{free_range, bound_range});
    }
    return tiles;
  }

  // Visits growing squares, which maximizes the work per new row or column of input tiles. The
  // direction alternates, so that a small cache still holds the most recently used tiles.
  const auto add_tile = [&](std::size_t i, std::size_t j) {
    const bool is_outside = call_.uplo == Part::upper
                                ? row_ranges[i].start > column_ranges[j].start
                                : row_ranges[i].start < column_ranges[j].start;
    if (call_.get_form() != Form::rank_update || !is_outside)
      tiles.push_back({row_ranges[i], column_ranges[j]});
  };
  for (std::size_t shell = 0; shell < std::max(row_ranges.size(), column_ranges.size()); ++shell) {
    const auto first = std::ssize(tiles);
    for (std::size_t j = 0;
         shell < row_ranges.size() && j < std::min(shell + 1, column_ranges.size()); ++j) {
      add_tile(shell, j);
    }
    for (std::size_t i = std::min(shell, row_ranges.size()); shell < column_ranges.size() && i > 0;
         --i) {
      add_tile(i - 1, shell);
    }
    if (shell % 2 == 0) std::reverse(tiles.begin() + first, tiles.end());
  }
  return tiles;
}

Matrix TiledCall::get_output(const Tile& tile) const {
  return get_block(call_, Operand::c, tile.rows, tile.columns);
}

Shape TiledCall::get_output_shape(const Tile& tile) const {
  const bool on_diagonal = call_.get_form() == Form::rank_update && tile.rows == tile.columns;
  return {tile.rows.size, tile.columns.size, on_diagonal ? call_.uplo : Part::full};
}

void TiledCall::for_each_step(const Tile& tile, const StepVisitor& visit) const {
  if (call_.get_form() == Form::triangular) {
    visit_triangular_steps(tile, visit);
  } else if (call_.get_form() == Form::rank_update) {
    visit_rank_update_steps(tile, visit);
  } else {
    visit_product_steps(tile, visit);
  }
}

void TiledCall::visit_product_steps(const Tile& tile, const StepVisitor& visit) const {
  Scalar beta = call_.beta;
  for (const Range inner : split_range({0, get_depth(call_)}, tiling_.depth)) {
    if (call_.get_form() == Form::general) {
      visit(make_gemm_step(
          call_, tile, inner, get_factor(call_, Operand::a, call_.trans_a, tile.rows, inner),
          get_factor(call_, Operand::b, call_.trans_b, inner, tile.columns), call_.alpha, beta));
    } else if (inner == get_range_along_a(call_, tile)) {
      visit(make_diagonal_step(tile, call_.alpha, beta));
    } else {
      visit(make_off_diagonal_step(tile, inner, call_.alpha, beta));
    }
    beta = one;
  }
}

void TiledCall::visit_rank_update_steps(const Tile& tile, const StepVisitor& visit) const {
  const bool has_b = !get_shape(call_, Operand::b).empty();
  const bool is_untransposed = call_.trans_a == Transpose::none;
  const Transpose left_op = is_untransposed ? Transpose::none : get_symmetry_transpose(call_);
  const Transpose right_op = is_untransposed ? get_symmetry_transpose(call_) : Transpose::none;
  Scalar beta = call_.beta;

  for (const Range inner : split_range({0, call_.k}, tiling_.depth)) {
    const auto left = [&](Operand operand) {
      return get_factor(call_, operand, left_op, tile.rows, inner);
    };
    const auto right = [&](Operand operand) {
      return get_factor(call_, operand, right_op, inner, tile.columns);
    };
    if (tile.rows == tile.columns) {
      BlasCall diagonal = call_;
      diagonal.n = tile.rows.size;
      diagonal.k = inner.size;
      diagonal.beta = beta;
      diagonal.a = left(Operand::a).matrix;
      if (has_b) diagonal.b = left(Operand::b).matrix;
      diagonal.c = get_output(tile);
      visit({diagonal});
    } else {
      Scalar alpha = call_.alpha;
      const Operand second = has_b ? Operand::b : Operand::a;
      visit(make_gemm_step(call_, tile, inner, left(Operand::a), right(second), alpha, beta));
      if (call_.routine.get_blas_row().is_hermitian) alpha.imaginary = -alpha.imaginary;
      if (has_b)
        visit(make_gemm_step(call_, tile, inner, left(second), right(Operand::a), alpha, one));
    }
    beta = one;
  }
}

void TiledCall::visit_triangular_steps(const Tile& tile, const StepVisitor& visit) const {
  const bool is_solve = call_.routine.family == Family::trsm;
  const Range diagonal_range = get_range_along_a(call_, tile);
  Scalar scale = call_.alpha;  // trsm applies it in whichever step comes first

  if (!is_solve) visit(make_diagonal_step(tile, call_.alpha, zero));
  for (const Range inner : split_range({0, get_depth(call_)}, tiling_.depth)) {
    if (inner == diagonal_range || (inner.start > diagonal_range.start) != sums_over_later_tiles())
      continue;
    visit(is_solve ? make_off_diagonal_step(tile, inner, Scalar{-1}, std::exchange(scale, one))
                   : make_off_diagonal_step(tile, inner, call_.alpha, one));
  }
  if (is_solve) visit(make_diagonal_step(tile, scale, zero));
}

TileStep TiledCall::make_diagonal_step(const Tile& tile, Scalar alpha, Scalar beta) const {
  const Range diagonal_range = get_range_along_a(call_, tile);
  BlasCall step = call_;
  step.m = tile.rows.size;
  step.n = tile.columns.size;
  step.alpha = alpha;
  step.beta = beta;
  step.a = get_block(call_, Operand::a, diagonal_range, diagonal_range);
  if (call_.get_form() == Form::symmetric)
    step.b = get_block(call_, Operand::b, tile.rows, tile.columns);
  step.c = get_output(tile);
  return {step};
}

TileStep TiledCall::make_off_diagonal_step(const Tile& tile, Range inner, Scalar alpha,
                                           Scalar beta) const {
  const bool is_symmetric = call_.get_form() == Form::symmetric;
  const auto get_a_factor = [&](Range rows, Range columns) {
    const bool is_stored = (call_.uplo == Part::upper) == (rows.start < columns.start);
    const bool is_reflected = is_symmetric && !is_stored;
    return get_factor(call_, Operand::a,
                      is_reflected ? get_symmetry_transpose(call_) : call_.trans_a, rows, columns);
  };
  const auto get_other_factor = [&](Range rows, Range columns) {
    return get_factor(call_, is_symmetric ? Operand::b : Operand::c, Transpose::none, rows,
                      columns);
  };
  return call_.side == Side::left
             ? make_gemm_step(call_, tile, inner, get_a_factor(tile.rows, inner),
                              get_other_factor(inner, tile.columns), alpha, beta)
             : make_gemm_step(call_, tile, inner, get_other_factor(tile.rows, inner),
                              get_a_factor(inner, tile.columns), alpha, beta);
}

bool TiledCall::sums_over_later_tiles() const {
  const bool acts_as_upper = (call_.uplo == Part::upper) == (call_.trans_a == Transpose::none);
  return acts_as_upper == (call_.side == Side::left);
}

}  // namespace offramp
