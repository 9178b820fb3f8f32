// Reads a process's rank and job from the environment variables of its MPI launcher.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace offramp {

struct MpiRankInfo {
  int rank = -1;  ///< -1 outside a parallel job
  int local_rank = 0;
  int local_rank_count = 1;  ///< on this node; 2 if unknown, and `local_rank` may then exceed it
  bool has_several_ranks = false;
  std::uint64_t job_id = 0;     ///< the same for the ranks of one launch on one node
  int rank_count = 1;           ///< on all nodes; 2 if unknown
  bool is_single_node = false;  ///< the launcher's variables show that all ranks are on this node
  pid_t launcher_pid = 0;
  int node_core_count = 0;  ///< in the launcher's affinity mask; 0 if unknown

  /// Whether this rank has a value of `variable` that it has not inherited from the launcher.
  bool differs_from_launcher(std::string_view variable) const;

  /// Uses the initial environment, because MPI_Init sets some variables even in a serial run.
  static MpiRankInfo get_for_process(pid_t pid);
  static MpiRankInfo get_for_this_process() { return get_for_process(::getpid()); }

  /// `get_variable` returns a variable's value, or "" if it is unset.
  static MpiRankInfo parse_variables(
      const std::function<std::string(std::string_view)>& get_variable);
};

/// Returns a lookup function for the initial environment of `pid`. An unset variable yields "".
std::function<std::string(std::string_view)> read_initial_variables(pid_t pid);

}  // namespace offramp
