// Splits a level-3 call into tiles of C, and the computation of each tile into steps.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "calls/blas_call.hpp"
#include "offload/plan/blas/tiling.hpp"

namespace offramp {

struct Range {
  std::int64_t start = 0;
  std::int64_t size = 0;

  bool operator==(const Range&) const = default;
};

struct Tile {
  Range rows;
  Range columns;
};

/// A BLAS call on blocks of the caller's matrices. Its C is the tile being computed.
struct TileStep {
  BlasCall call;
  Operand source_of_a = Operand::a;  ///< the call's operand that the step's A is part of
  Operand source_of_b = Operand::b;
};

/// Computing a list's tiles in order, in place in the caller's memory, gives the call's result. A
/// device works on copies instead, so host fallback can start at any tile.
class TiledCall {
 public:
  TiledCall(const BlasCall& call, const Tiling& tiling) : call_{call}, tiling_{tiling} {}

  const BlasCall& get_call() const { return call_; }
  const Tiling& get_tiling() const { return tiling_; }

  /// Returns one list per weight, with proportional work. No list reads what another writes.
  std::vector<std::vector<Tile>> partition_tiles(std::span<const double> weights) const;

  Matrix get_output(const Tile& tile) const;
  Shape get_output_shape(const Tile& tile) const;

  using StepVisitor = std::function<void(const TileStep&)>;
  void for_each_step(const Tile& tile, const StepVisitor& visit) const;

 private:
  std::vector<Tile> list_tiles(Range rows, Range columns) const;
  void visit_product_steps(const Tile& tile, const StepVisitor& visit) const;
  void visit_rank_update_steps(const Tile& tile, const StepVisitor& visit) const;
  void visit_triangular_steps(const Tile& tile, const StepVisitor& visit) const;
  TileStep make_diagonal_step(const Tile& tile, Scalar alpha, Scalar beta) const;
  TileStep make_off_diagonal_step(const Tile& tile, Range inner, Scalar alpha, Scalar beta) const;
  bool sums_over_later_tiles() const;

  BlasCall call_;
  Tiling tiling_;
};

}  // namespace offramp
