// One rank's view of a ScaLAPACK or PBLAS call, and the library's contract for it.
#pragma once

#include <expected>
#include <span>

#include "calls/block_cyclic.hpp"
#include "calls/math_call.hpp"
#include "calls/process_grid.hpp"
#include "calls/scalapack_table.hpp"
#include "calls/skip_reason.hpp"

namespace offramp {

struct ScalapackCall {
  ScalapackArguments arguments;
  MathCall serial;  ///< the same call on undistributed matrices, without its arrays
  std::array<DistributedMatrix, 3> matrices{};  ///< by `Operand`; only those that the call uses
  std::uint32_t global_hash = 0;                ///< of the arguments that all ranks must share

  const DistributedMatrix& get_matrix(Operand operand) const {
    return matrices[std::to_underlying(operand)];
  }
};

/// Does not communicate. Rejects what the library would on this rank, except for workspace sizes.
std::expected<ScalapackCall, SkipReason> decode_scalapack_call(const ScalapackArguments& arguments,
                                                               const ProcessGrid& grid);

/// Returns the parts of `operand` that `call` reads and writes. Z has its maximum width.
ArrayAccess get_operand_access(const ScalapackCall& call, Operand operand);

/// Writes the outputs other than matrices and workspaces, as after a successful call. `values` are
/// `found_count` eigenvalues, or the pivots of the serial routine.
void write_vector_outputs(const ScalapackCall& call, const ProcessGrid& grid,
                          std::int32_t found_count, std::span<const std::int32_t> values);

}  // namespace offramp
