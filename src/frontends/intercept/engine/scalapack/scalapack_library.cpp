#include "frontends/intercept/engine/scalapack/scalapack_library.hpp"

#include <dlfcn.h>

#include "base/mpi_rank_info.hpp"
#include "job/rank_presence.hpp"

namespace offramp {
namespace {

constinit std::atomic<ScalapackLibrary*> last_scalapack_library = nullptr;

// These symbols may resolve to the loader module, which forwards the engine's calls uncounted.
void resolve_routines(ScalapackLibrary& library, const char* path) {
  void* handle = ::dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  const auto find_symbol = [&](const char* name) {
    void* symbol = handle != nullptr ? ::dlsym(handle, name) : nullptr;
    return symbol != nullptr ? symbol : ::dlsym(RTLD_DEFAULT, name);  // MKL lists no dependencies
  };
  MathLibrary& routines = library.serial.routines;
  for (const Routine routine : linear_algebra_routines)
    routines.add_routine(routine, find_symbol(SymbolName{routine, default_mangling}.c_str()));
  routines.add_auxiliary_routines(default_mangling, find_symbol);
  for (const Precision precision : {Precision::s, Precision::d, Precision::c, Precision::z}) {
    library.gemr2d[std::to_underlying(precision)] =
        find_symbol(SymbolName{"p", get_prefix(precision), "gemr2d_"}.c_str());
  }
  if (handle != nullptr) ::dlclose(handle);
  ::dlerror();  // the program must not see the failed lookups
}

}  // namespace

void ScalapackLibrary::add_library(const link_map& library, std::span<Hook> all_hooks,
                                   JobState& job) {
  const auto is_own_hook = [&](const Hook& hook) {
    return hook.library == &library && hook.is_distributed;
  };
  if (std::ranges::none_of(all_hooks, is_own_hook)) return;
  if (!job.settings.is_one_of_several_launchers && has_all_ranks(job.settings))
    job.has_launched_all_ranks = true;
  auto* entry =
      new ScalapackLibrary{{HostLibrary{library.l_name}, MathLibrary{Convention::fortran}}};
  entry->previous = last_scalapack_library.exchange(entry);
  resolve_routines(*entry, library.l_name);
  for (Hook& hook : all_hooks) {
    if (!is_own_hook(hook)) continue;
    hook.engine_data = entry;
    if (!job.settings.is_timed) continue;
    store_minimum(job.profiles[hook.get_counter_index()].considered_work,
                  get_min_distributed_work(hook.get_scalapack_routine()));
  }
}

bool has_all_ranks(const JobSettings& settings) {
  const MpiRankInfo rank_info = MpiRankInfo::get_for_this_process();
  // A launcher inside the job passes Offramp on to the ranks of its own node only.
  if (!settings.is_one_of_several_launchers) return rank_info.is_single_node;
  // Another node's ranks cannot be examined, and are assumed to have the same command line.
  return !rank_info.is_single_node || are_all_ranks_announced(settings, rank_info.rank_count);
}

}  // namespace offramp
