#include "base/mpi_rank_info.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace offramp {
namespace {

struct LauncherVariables {
  std::string_view rank;
  std::string_view size;
  std::string_view local_rank;
  std::string_view local_size;
  std::string_view node_count;
};

// The innermost first: mpirun inside a Slurm job leaves Slurm's variables for its own daemons.
// clang-format off
constexpr auto launchers = std::to_array<LauncherVariables>({
  {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
  {"PMI_RANK",       "PMI_SIZE",             "MPI_LOCALRANKID",    "MPI_LOCALNRANKS"},  // MPICH, Intel MPI
  {"PALS_RANKID",    "",                     "PALS_LOCAL_RANKID",  "PALS_LOCAL_SIZE"},
  {"FLUX_TASK_RANK", "FLUX_JOB_SIZE",        "FLUX_TASK_LOCAL_ID", "", "FLUX_JOB_NNODES"},
  {"SLURM_PROCID",   "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID",      "SLURM_STEP_TASKS_PER_NODE"},
  {"PMIX_RANK"},  // PMIx exports only the rank
});
// clang-format on

std::uint64_t compute_job_id(const std::function<std::string(std::string_view)>& get_variable) {
  std::string names;
  for (const char* name : {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "FLUX_JOB_ID",
                           "SLURM_JOB_ID", "SLURM_STEP_ID", "PMI_JOBID", "PALS_APID"}) {
    names += get_variable(name) + '\n';
  }
  return std::hash<std::string>{}(names) | 1;
}

// The shell of `srun --pty` is task 0 of a step, and what it starts inherits that. An interactive
// shell puts each command into a process group of its own; a real task's children share the task's.
bool is_in_slurm_shell(const std::function<std::string(std::string_view)>& get_variable) {
  const bool has_inner_launcher = !get_variable("OMPI_COMM_WORLD_RANK").empty() ||
                                  !get_variable("MPI_LOCALRANKID").empty() ||
                                  !get_variable("FLUX_TASK_RANK").empty();
  if (has_inner_launcher || get_variable("SLURM_PTY_PORT").empty() ||
      get_variable("SLURM_PROCID") != "0")
    return false;
  const pid_t task_pid = parse_leading_integer(get_variable("SLURM_TASK_PID"));
  return task_pid <= 0 || ::getpgid(task_pid) != ::getpgrp();
}

}  // namespace

std::function<std::string(std::string_view)> read_initial_variables(pid_t pid) {
  std::map<std::string, std::string, std::less<>> variables;
  std::ifstream environ_file{fmt::format("/proc/{}/environ", pid)};
  for (std::string entry; std::getline(environ_file, entry, '\0');) {
    const std::size_t equals = entry.find('=');
    variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return [variables](std::string_view name) {
    const auto found = variables.find(name);
    return found != variables.end() ? found->second : std::string{};
  };
}

MpiRankInfo MpiRankInfo::parse_variables(
    const std::function<std::string(std::string_view)>& get_variable) {
  // Uses the first launcher that sets the value: one may combine PMI_RANK with its own variables.
  const auto read_integer = [&](std::string_view LauncherVariables::* name, int fallback) {
    for (const LauncherVariables& launcher : launchers) {
      if (const int value = parse_leading_integer(get_variable(launcher.*name), -1); value >= 0)
        return value;
    }
    return fallback;
  };
  const int rank = read_integer(&LauncherVariables::rank, -1);
  if (rank < 0 || is_in_slurm_shell(get_variable)) return {};
  // A batch script has SLURM_PROCID without being an MPI rank.
  const bool is_launched = rank > 0 || !get_variable("PALS_RANKID").empty() ||
                           !get_variable("PMIX_RANK").empty() || !get_variable("PMI_RANK").empty();
  const int size = read_integer(&LauncherVariables::size, is_launched ? 2 : 1);
  const int local_rank = read_integer(&LauncherVariables::local_rank, rank);
  // The count determines the thread count, so ranks must agree even if the launcher omits it.
  const int ranks_per_node =
      divide_up(size, std::max(1, read_integer(&LauncherVariables::node_count, 1)));
  const int local_size = read_integer(&LauncherVariables::local_size, 0);
  return {.rank = rank,
          .local_rank = local_rank,
          .local_rank_count = std::max(1, local_size > 0 ? local_size : ranks_per_node),
          .has_several_ranks = size > 1,
          .job_id = compute_job_id(get_variable),
          .rank_count = size,
          .is_single_node = local_size == read_integer(&LauncherVariables::size, -1) ||
                            read_integer(&LauncherVariables::node_count, 0) == 1};
}

bool MpiRankInfo::differs_from_launcher(std::string_view variable) const {
  return has_several_ranks &&
         get_environment_value(variable) != read_initial_variables(launcher_pid)(variable);
}

MpiRankInfo MpiRankInfo::get_for_process(pid_t pid) {
  MpiRankInfo info = parse_variables(read_initial_variables(pid));
  if (!info.has_several_ranks) return info;

  // The launcher is the nearest ancestor that is not this rank itself.
  pid_t launcher = pid == ::getpid() ? ::getppid() : read_process_status(pid).parent_pid;
  while (launcher > 1 && parse_variables(read_initial_variables(launcher)).job_id == info.job_id) {
    launcher = read_process_status(launcher).parent_pid;
  }
  info.launcher_pid = launcher;
  if (cpu_set_t mask; ::sched_getaffinity(launcher, sizeof mask, &mask) == 0) {
    info.node_core_count = CPU_COUNT(&mask);
  }
  // MPICH's launcher sets no job ID, but its ranks have a common ancestor.
  if (info.job_id == compute_job_id([](std::string_view) { return std::string{}; }))
    info.job_id += launcher;
  return info;
}

}  // namespace offramp
