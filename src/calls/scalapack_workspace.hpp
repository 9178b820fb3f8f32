// Checks the workspaces of a ScaLAPACK eigensolver, whose sizes may differ between ranks.
#pragma once

#include "calls/scalapack_call.hpp"

namespace offramp {

class ScalapackWorkspace {
 public:
  /// Runs the workspace query of `function`, if it has one. That is collective, so `call` must be
  /// valid on every rank.
  ScalapackWorkspace(const ScalapackCall& call, void* function);

  /// Whether the library would compute the whole result with this rank's workspaces.
  bool is_sufficient() const;

  /// Writes the query's results to the first elements of the workspaces, as the library does.
  void report_sizes() const;

 private:
  std::int64_t get_queried_size(std::size_t index) const;

  const ScalapackCall& call_;
  /// For work, rwork and iwork. A query uses up to three elements as scratch.
  std::array<std::array<Word, 8>, 3> results_{};
  std::int32_t info_ = 0;
};

}  // namespace offramp
