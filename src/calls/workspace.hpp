// Queries, checks and lays out the workspaces of a LAPACK call.
#pragma once

#include <optional>

#include "calls/lapack_call.hpp"
#include "calls/math_library.hpp"
#include "calls/skip_reason.hpp"

namespace offramp {

/// In elements.
struct WorkspaceSizes {
  std::int64_t work = 0;
  std::int64_t rwork = 0;
  std::int64_t iwork = 0;
};

/// Returns the optimal sizes for a valid call, with 0 for each that the library does not report.
/// Accesses none of the call's arrays.
WorkspaceSizes query_workspace(const MathLibrary& library, const LapackCall& call);

/// Returns a reason if a workspace of `call` may be too small, which only the library can report.
std::optional<SkipReason> check_workspace(const LapackCall& call, const WorkspaceSizes& optimal);

/// Writes the optimal sizes to the first elements of the workspaces, as LAPACK does on return.
void report_workspace(const LapackCall& call, const WorkspaceSizes& optimal);

/// Three workspaces in one block of memory, with the library's optimal sizes.
class Workspace {
 public:
  Workspace(const MathLibrary& library, const LapackCall& call);

  std::uint64_t get_bytes() const { return iwork_offset_ + (sizes_.iwork * sizeof(std::int64_t)); }

  /// Whether 32-bit integers can represent the sizes.
  bool fits_lp64() const;

  /// Points the call's workspaces into a block at `start`.
  void assign_to(LapackCall& call, Location start) const;

 private:
  WorkspaceSizes sizes_;
  std::uint64_t rwork_offset_;
  std::uint64_t iwork_offset_;
};

}  // namespace offramp
