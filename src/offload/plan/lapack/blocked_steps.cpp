#include "offload/plan/lapack/blocked_steps.hpp"

#include <algorithm>
#include <array>

#include "base/units.hpp"

namespace offramp {
namespace {

/// Wide enough for a library's own blocking, and leaves the host 5% of the work at n = 4000.
constexpr std::int64_t default_panel_width = 256;

Matrix get_block_of_a(const LapackCall& call, std::int64_t row, std::int64_t column) {
  return call[Argument::a].get_block(row, column, call.routine.precision);
}

// The factorizations halve the columns recursively, as getrf2 and potrf2 do. Most of the work is
// then in a few products with large k, and an element is uploaded about log(n) times, whereas an
// update after each panel would upload it once per panel.
class StepBuilder {
 public:
  StepBuilder(BlockedSteps& blocked, std::int64_t panel_width)
      : steps_{blocked.steps}, call_{blocked.call}, panel_width_{panel_width} {}

  void add_factorization() {
    const Range all{0, call_.get_min_dimension()};
    add_factorization(all);
    if (call_.n > all.size) eliminate(all, {all.size, call_.n - all.size});
  }

  void add_solve() {
    const Matrix& b = call_[Argument::b];
    const auto add_triangular_solve = [&](Part part, Transpose transpose) {
      add_update(make_trsm({0, call_.n}, part, transpose, b, call_.nrhs));
    };
    const auto transpose = static_cast<Transpose>(call_.trans);
    if (!is_lu()) {
      const bool is_lower = get_triangle() == Part::lower;
      add_triangular_solve(get_triangle(), is_lower ? Transpose::none : get_adjoint());
      add_triangular_solve(get_triangle(), is_lower ? get_adjoint() : Transpose::none);
    } else if (transpose == Transpose::none) {
      steps_.emplace_back(RowSwaps{b, call_.nrhs, {0, call_.n}});
      add_triangular_solve(Part::lower, transpose);
      add_triangular_solve(Part::upper, transpose);
    } else {
      add_triangular_solve(Part::upper, transpose);
      add_triangular_solve(Part::lower, transpose);
      steps_.emplace_back(RowSwaps{b, call_.nrhs, {0, call_.n}, true});
    }
  }

 private:
  bool is_lu() const { return call_.get_kind() == ProblemKind::lu; }
  Part get_triangle() const { return static_cast<Part>(call_.uplo); }
  Transpose get_adjoint() const { return offramp::get_adjoint(call_.routine.precision); }

  void add_update(const BlasCall& update) {
    if (!is_trivial(update)) steps_.emplace_back(Update{update});
  }

  void add_factorization(Range columns) {
    if (columns.size <= panel_width_) {
      steps_.emplace_back(Panel{columns});
      return;
    }
    const Range left{columns.start, round_up(columns.size / 2, panel_width_)};
    const Range right{left.start + left.size, columns.size - left.size};
    add_factorization(left);
    if (is_lu()) {
      eliminate(left, right);
    } else {
      eliminate_symmetrically(left, right);
    }
    add_factorization(right);
    if (is_lu())
      steps_.emplace_back(RowSwaps{get_block_of_a(call_, 0, left.start), left.size, right});
  }

  void eliminate(Range factored, Range next) {
    const Matrix part_of_u = get_block_of_a(call_, factored.start, next.start);
    steps_.emplace_back(RowSwaps{get_block_of_a(call_, 0, next.start), next.size, factored});
    add_update(make_trsm(factored, Part::lower, Transpose::none, part_of_u, next.size));
    add_update({.routine = call_.routine.with_family(Family::gemm),
                .m = call_.get_row_count() - next.start,
                .n = next.size,
                .k = factored.size,
                .alpha = {-1},
                .beta = one,
                .a = get_block_of_a(call_, next.start, factored.start),
                .b = part_of_u,
                .c = get_block_of_a(call_, next.start, next.start)});
  }

  void eliminate_symmetrically(Range factored, Range next) {
    const bool is_lower = get_triangle() == Part::lower;
    const Matrix off_diagonal = is_lower ? get_block_of_a(call_, next.start, factored.start)
                                         : get_block_of_a(call_, factored.start, next.start);
    BlasCall trsm_call =
        make_trsm(factored, get_triangle(), get_adjoint(), off_diagonal, next.size);
    if (is_lower) {
      trsm_call.side = Side::right;
      std::swap(trsm_call.m, trsm_call.n);
    }
    add_update(trsm_call);
    const Family family = is_complex(call_.routine.precision) ? Family::herk : Family::syrk;
    add_update({.routine = call_.routine.with_family(family),
                .uplo = get_triangle(),
                .trans_a = is_lower ? Transpose::none : get_adjoint(),
                .n = next.size,
                .k = factored.size,
                .alpha = {-1},
                .beta = one,
                .a = off_diagonal,
                .c = get_block_of_a(call_, next.start, next.start)});
  }

  /// Returns the solve with a diagonal block of the factor on the left of `other`.
  BlasCall make_trsm(Range diagonal, Part part, Transpose transpose, const Matrix& other,
                     std::int64_t columns) const {
    return {.routine = call_.routine.with_family(Family::trsm),
            .uplo = part,
            .trans_a = transpose == Transpose::conjugate ? get_adjoint() : transpose,
            .diag = is_lu() && part == Part::lower ? Diagonal::unit : Diagonal::non_unit,
            .m = diagonal.size,
            .n = columns,
            .a = get_block_of_a(call_, diagonal.start, diagonal.start),
            .c = other};
  }

  std::vector<BlockedStep>& steps_;
  const LapackCall& call_;
  std::int64_t panel_width_;
};

}  // namespace

LapackCall BlockedSteps::get_panel_call(const Panel& panel) const {
  const auto [first, width] = panel.columns;
  LapackCall panel_call{.routine = call.routine.with_family(
                            call.get_kind() == ProblemKind::lu ? Family::getrf : Family::potrf),
                        .is_ilp64 = call.is_ilp64,
                        .uplo = call.uplo,
                        .m = call.get_row_count() - first,
                        .n = width};
  panel_call[Argument::a] = get_block_of_a(call, first, first);
  panel_call[Argument::ipiv].start = call[Argument::ipiv].start.offset_by(
      first * get_array_access(call, Argument::ipiv).element_bytes);
  panel_call[Argument::info] = call[Argument::info];
  return panel_call;
}

bool has_blocked_steps(const LapackCall& call) {
  constexpr std::array families{Family::gesv, Family::getrf, Family::getrs,
                                Family::posv, Family::potrf, Family::potrs};
  return std::ranges::contains(families, call.get_family());
}

BlockedSteps list_blocked_steps(const LapackCall& call, std::int64_t max_tile_size) {
  // At least two panels, so that with `--offload always` a small call still uses the device.
  const std::int64_t width =
      std::min({default_panel_width, max_tile_size > 0 ? max_tile_size : default_panel_width,
                divide_up<std::int64_t>(call.get_min_dimension(), 2)});
  BlockedSteps blocked{call};
  StepBuilder builder{blocked, width};
  if (!get_array_access(call, Argument::a).written.empty()) builder.add_factorization();
  blocked.first_solve_step = blocked.steps.size();
  if (call.has(Argument::b)) builder.add_solve();
  return blocked;
}

}  // namespace offramp
