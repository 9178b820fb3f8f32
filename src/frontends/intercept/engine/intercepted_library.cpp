#include "frontends/intercept/engine/intercepted_library.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <map>

#include "calls/decode.hpp"

namespace offramp {
namespace {

constinit std::atomic<InterceptedLibrary*> last_library = nullptr;

/// LAPACKE's calls are queried and timed through the Fortran routines of the same integer width.
const SymbolMangling& get_library_mangling(const Hook& hook) {
  if (hook.routine == fft_routine) return default_mangling;
  const SymbolMangling& mangling = mangling_table[hook.mangling_index];
  if (!is_lapacke(mangling.convention)) return mangling;
  return mangling.suffix.ends_with("_64") ? ilp64_mangling : default_mangling;
}

// What a plan's steps call on the host. These symbols may resolve to the loader module, which
// forwards the engine's calls uncounted.
void add_step_routines(MathLibrary& library, const std::string& path,
                       const SymbolMangling& mangling) {
  if (void* handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    for (const Routine routine : level3_routines) {
      if (library.has_routine(routine)) continue;
      library.add_routine(routine, ::dlsym(handle, SymbolName{routine, mangling}.c_str()));
    }
    library.add_auxiliary_routines(mangling,
                                   [&](const char* name) { return ::dlsym(handle, name); });
    ::dlclose(handle);
  }
  ::dlerror();  // the program must not see the failed lookups
}

}  // namespace

void InterceptedLibrary::add_library(const link_map& library, std::span<Hook> all_hooks,
                                     JobState& job) {
  std::map<const SymbolMangling*, std::vector<Hook*>> hooks_by_mangling;
  for (Hook& hook : all_hooks) {
    if (hook.library == &library && !hook.is_distributed)
      hooks_by_mangling[&get_library_mangling(hook)].push_back(&hook);
  }
  std::error_code error;
  const std::string path = std::filesystem::weakly_canonical(
      *library.l_name != '\0' ? library.l_name : "/proc/self/exe", error);
  const HostLibrary host{path};

  for (const auto& [mangling, hooks] : hooks_by_mangling) {
    MathLibrary routines{mangling->convention};
    bool has_lapack = false;
    for (const Hook* hook : hooks) {
      if (hook->routine == fft_routine || &mangling_table[hook->mangling_index] != mangling)
        continue;
      routines.add_routine(hook->routine, hook->original);
      has_lapack |= hook->routine.is_lapack();
    }
    if (has_lapack) add_step_routines(routines, path, *mangling);
    auto* entry = new InterceptedLibrary{host, routines};
    entry->previous = last_library.exchange(entry);
    for (Hook* hook : hooks) {
      hook->engine_data = entry;
      if (!job.settings.is_timed) continue;
      store_minimum(job.profiles[hook->routine.get_index()].considered_work,
                    entry->get_min_work(hook->routine, job.settings));
    }
  }
}

// On a medium-size call, only a CPU worker is faster than an optimized library, and only by
// another algorithm or with more threads.
std::uint64_t InterceptedLibrary::get_min_work(Routine routine, const JobSettings& settings) const {
  const bool has_only_workers = settings.mode != OffloadMode::never &&
                                std::ranges::all_of(settings.get_devices(), [](DeviceName name) {
                                  return name.get_backend().shares_host;
                                });
  if (routine.is_level2())  // a worker has the same memory bandwidth
    return has_only_workers && is_optimized() ? std::uint64_t{1} << 62 : get_min_gpu_work(routine);
  const bool may_substitute =
      routine.is_lapack() && routine.get_lapack_row().kind >= ProblemKind::eigen;
  const bool may_be_faster = routine == fft_routine
                                 ? has_only_workers
                                 : !is_optimized() || (has_only_workers && may_substitute);
  return may_be_faster ? min_considered_work : get_min_gpu_work(routine);
}

std::expected<MathCall, SkipReason> InterceptedLibrary::decode(
    const Interception& interception) const {
  const Hook& hook = interception.hook;
  if (interception.plan != nullptr)
    return decode_call(hook.routine, {}, false, interception.frame, interception.plan);
  if (hook.routine.is_level2() && !routines.has_routine(hook.routine.with_family(Family::gemm)))
    return std::unexpected{SkipReason::library_incomplete};  // the probe needs it
  if (integer_bits == 0) integer_bits = routines.probe_ilp64(hook.routine) ? 64 : 32;
  return decode_call(hook.routine, mangling_table[hook.mangling_index].convention,
                     integer_bits == 64, interception.frame, nullptr);
}

}  // namespace offramp
