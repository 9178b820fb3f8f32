// The functions of the program's libgomp that regions still need: tasks, teams and host fallback.
#pragma once

#include <cstddef>

#include "base/gcc_offloading.hpp"

namespace offramp::directives {

using RegionFunction = void(void*);

struct Libgomp {
  /// In a construct, these device numbers select the default device and the host.
  static constexpr int default_device = -1;
  static constexpr int host_device = -2;
  static constexpr unsigned nowait_flag = 1;

  using RunTask = void(RegionFunction* body, void* data, void* copy, long bytes, long alignment,
                       bool is_deferred, unsigned flags, void** depend, int priority, void* detach);
  using StartTeams = bool(unsigned min_count, unsigned max_count, unsigned thread_limit,
                          bool is_first);

  explicit Libgomp(const gcc::BindRequest& request);

  /// Runs `body(data)` as a task. `depend` is GCC's array of dependences, or null.
  void create_task(RegionFunction* body, void* data, void** depend, bool is_deferred) const;

  const link_map* library;
  RunTask* run_task;
  StartTeams* start_teams;  ///< null before GCC 12
  void (*run_target)(int device, RegionFunction* region, std::size_t count, void** addresses,
                     const std::size_t* sizes, const unsigned short* kinds, unsigned flags,
                     void** depend, void** settings);
  int (*get_default_device)();
  int (*get_nesting_level)();
  int (*pause_resources)(int kind);
};

}  // namespace offramp::directives
