// The cores that a process may use, and how many threads it should run on them.
#pragma once

#include <sched.h>

#include "base/mpi_rank_info.hpp"

namespace offramp {

struct CpuAllocation {
  cpu_set_t mask;
  int thread_count;

  /// Returns the union of all threads' affinity masks (OMP_PROC_BIND pins each to one core), with
  /// `thread_count` limited by OPENBLAS_NUM_THREADS, MKL_NUM_THREADS or OMP_NUM_THREADS.
  static CpuAllocation get_for_this_process();

  /// Limits `thread_count` to one rank's share of the node's cores.
  CpuAllocation get_for_rank(const MpiRankInfo& rank_info) const;

  /// Returns partition `index` of `count` equal ones, which overlap only if cores are too few.
  CpuAllocation get_partition(int index, int count) const;

  void bind_this_thread() const;
};

}  // namespace offramp
