#include "frontends/intercept/loader/libgomp_hooks.hpp"

#include <algorithm>

#include "base/gcc_offloading.hpp"
#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/hooks.hpp"
#include "frontends/intercept/loader/job_client.hpp"

extern "C" [[gnu::visibility("hidden")]] void offramp_enter_libgomp();

namespace offramp::loader {
namespace {

constinit bool has_missed_entry_point = false;

/// Matches by prefix, so that a newer libgomp's entry point is an error and not a host call.
bool is_offloading_entry_point(std::string_view name) {
  static constexpr auto prefixes = std::to_array<std::string_view>(
      {"GOMP_target", "GOACC_", "acc_", "omp_target_", "omp_get_mapped_ptr", "omp_get_num_devices",
       "omp_get_initial_device", "omp_get_default_device", "omp_get_device_num",
       "omp_get_device_from_uid", "omp_get_uid_from_device", "omp_pause_resource"});
  // libgomp's answers are already right for these.
  static constexpr auto exceptions = std::to_array<std::string_view>(
      {"GOMP_target_map_indirect_ptr", "GOACC_get_", "acc_on_device", "acc_prof_", "acc_register_",
       "acc_get_cuda_", "acc_set_cuda_", "acc_get_current_cuda_", "omp_pause_resource_all"});
  const auto is_prefix = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return std::ranges::any_of(prefixes, is_prefix) && std::ranges::none_of(exceptions, is_prefix);
}

void* find_original(const link_map* libgomp, const char* name) {
  for (const Hook& hook : get_other_hooks()) {
    if (hook.library == libgomp && std::string_view{name} == hook.other_symbol)
      return hook.original;
  }
  return nullptr;
}

void report_obstacle(const char* reason) {
  RegionState& regions = get_job_state()->regions;
  if (regions.obstacle_count++ == 0) regions.first_obstacle = std::string_view{reason};
}

void* find_replacement(const Hook& hook) {
  static constinit std::atomic<void*> bind = nullptr;
  const JobSettings& settings = get_job_state()->settings;
  if (bind == nullptr) bind = load_symbol(settings.regions_path.data(), gcc::bind_function_name);
  if (bind == nullptr) {
    report_obstacle("libofframp-regions.so cannot be loaded; reinstall Offramp");
    return nullptr;
  }
  return reinterpret_cast<gcc::BindFunction*>(bind.load())(
      {hook.other_symbol, static_cast<const link_map*>(hook.library.load()), find_original,
       report_obstacle, &library_load_count, job_has_gpu});
}

}  // namespace

void install_libgomp_hooks(const ElfObject& libgomp) {
  const Segments segments{libgomp};
  const Elf64_Phdr* segment = segments.find_containing(&libgomp.get_symbol(0));
  if (segment == nullptr || !segments.set_writable(*segment, true))
    return report_obstacle("libgomp's symbol table cannot be made writable");
  for (Elf64_Sym& symbol : libgomp.get_symbols()) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
        is_offloading_entry_point(libgomp.get_symbol_name(symbol)) &&
        !add_other_hook(libgomp, symbol, offramp_enter_libgomp)) {
      report_obstacle("the program's libraries have too many routines to intercept libgomp's too");
      has_missed_entry_point = true;
    }
  }
  segments.set_writable(*segment, false);
}

extern "C" Continuation offramp_route_libgomp(Hook& hook, const Word* /*frame*/) {
  void* replacement = has_missed_entry_point ? nullptr : find_replacement(hook);
  if (replacement != nullptr) has_replaced_libgomp = true;
  void* target = replacement != nullptr ? replacement : hook.original;
  offramp_targets[&hook - hooks.data()] = target;
  return {target};
}

}  // namespace offramp::loader
