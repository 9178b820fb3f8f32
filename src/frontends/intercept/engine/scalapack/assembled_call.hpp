// The serial call that computes a ScaLAPACK call, and the layout of its matrices in one segment.
#pragma once

#include <vector>

#include "calls/scalapack_call.hpp"

namespace offramp {

class AssembledCall {
 public:
  explicit AssembledCall(const ScalapackCall& call);

  std::uint64_t get_segment_bytes() const { return segment_bytes_; }

  /// Returns the undistributed `operand` in the segment that starts at `segment`.
  Matrix get_matrix(Operand operand, std::byte* segment) const;

  /// Returns the serial call. Its vectors are in this object, and its matrices in the segment.
  MathCall make_serial_call(std::byte* segment);

  /// The outputs that the root broadcasts: `info`, the eigenvalue count, and then `get_values`.
  std::span<std::int32_t> get_replicated_outputs() { return replicated_; }
  std::int32_t get_info() const { return replicated_[0]; }
  std::int32_t get_found_count() const { return replicated_[1]; }

  /// Returns the eigenvalues or the pivots.
  std::span<const std::int32_t> get_values() const { return std::span{replicated_}.subspan(2); }

  /// Returns the part of `operand` that holds results, once the replicated outputs are known.
  Shape get_result_shape(Operand operand) const;

 private:
  const ScalapackCall& call_;
  std::array<Matrix, all_operands.size()> matrices_{};  ///< at offsets in the segment
  std::uint64_t segment_bytes_ = 0;
  std::vector<std::int32_t> replicated_;
  std::vector<std::int32_t> unused_outputs_;  ///< `isuppz` or `ifail`
};

}  // namespace offramp
