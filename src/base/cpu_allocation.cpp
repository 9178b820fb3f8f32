#include "base/cpu_allocation.hpp"

#include <algorithm>
#include <filesystem>
#include <string>

#include "base/text.hpp"

namespace offramp {

CpuAllocation CpuAllocation::get_for_this_process() {
  CpuAllocation cores{};
  ::sched_getaffinity(0, sizeof cores.mask, &cores.mask);
  std::error_code ignored_error;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task", ignored_error}) {
    cpu_set_t mask;
    if (::sched_getaffinity(parse_leading_integer(task.path().filename().string()), sizeof mask,
                            &mask) == 0) {
      CPU_OR(&cores.mask, &cores.mask, &mask);
    }
  }
  cores.thread_count = CPU_COUNT(&cores.mask);
  for (const char* name : {"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"}) {
    if (const int limit = parse_leading_integer(get_environment_value(name)); limit > 0) {
      cores.thread_count = std::min(cores.thread_count, limit);
      break;
    }
  }
  return cores;
}

CpuAllocation CpuAllocation::get_for_rank(const MpiRankInfo& rank_info) const {
  const int node_core_count = std::max(rank_info.node_core_count, CPU_COUNT(&mask));
  return {mask, std::clamp(node_core_count / rank_info.local_rank_count, 1, thread_count)};
}

CpuAllocation CpuAllocation::get_partition(int index, int count) const {
  const int core_count = CPU_COUNT(&mask);
  const int first = index * core_count / count;
  const int end = std::max((index + 1) * core_count / count, first + 1);
  CpuAllocation result{.mask = {},
                       .thread_count = std::clamp(thread_count / count, 1, end - first)};
  for (int core = 0, position = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &mask)) continue;
    if (position >= first && position < end) CPU_SET(core, &result.mask);
    ++position;
  }
  return result;
}

void CpuAllocation::bind_this_thread() const { ::sched_setaffinity(0, sizeof mask, &mask); }

}  // namespace offramp
