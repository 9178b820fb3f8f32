#include "frontends/intercept/loader/regions.hpp"

#include <algorithm>

#include "base/gcc_offloading.hpp"
#include "frontends/intercept/loader/job_client.hpp"
#include "frontends/intercept/loader/libgomp_hooks.hpp"
#include "frontends/intercept/loader/system.hpp"

namespace offramp::loader {
namespace {

bool has_regions(const ElfObject& object) {
  const auto starts_region = [&](const Elf64_Rela& relocation) {
    const Elf64_Sym& symbol = object.get_symbol(ELF64_R_SYM(relocation.r_info));
    const std::string_view name = object.get_symbol_name(symbol);
    return name == gcc::openmp_launch_symbol || name == gcc::openacc_launch_symbol;
  };
  return object.has_dependency("libgomp") &&
         (std::ranges::any_of(object.get_relocations(), starts_region) ||
          std::ranges::any_of(object.get_plt_relocations(), starts_region));
}

// `offramp run` has set each variable to a three-digit placeholder that libgomp has not yet read.
void set_gpu_number(int number) {
  for (const std::string_view name : gpu_number_variables) {
    const std::string_view digits = startup.get_variable(name);
    if (digits.size() != unset_gpu_number.size()) continue;
    auto* characters = const_cast<char*>(digits.data());
    characters[1] = static_cast<char>('0' + (number / 10));
    characters[2] = static_cast<char>('0' + (number % 10));
  }
}

void apply_region_settings() {
  const RegionsReply reply = request_region_settings();
  job_has_gpu = reply.has_gpu;
  if (reply.gpu >= 0) set_gpu_number(reply.gpu);
  if (reply.exit_code != 0) system_call(SYS_exit_group, reply.exit_code);
}

}  // namespace

void detect_regions(const ElfObject& object) {
  ++library_load_count;
  const std::string_view path = object.get_path();
  const auto get_state_if = [](bool is_needed) { return is_needed ? get_job_state() : nullptr; };
  if (JobState* state = get_state_if(object.may_define(compute_gnu_hash("GOMP_PLUGIN_error")) &&
                                     object.find_symbol("GOMP_PLUGIN_error") != nullptr)) {
    state->regions.runtimes.add(path);
    if (state->settings.has_named_worker) install_libgomp_hooks(object);
  }
  if (JobState* state = get_state_if(path.ends_with(gcc::nvidia_plugin)))
    ++state->regions.gpu_plugins;
  if (JobState* state = get_state_if(has_regions(object))) {
    std::array<char, 256> target{};
    const bool is_program = *object.get_link_map().l_name == '\0';
    if (is_program) system_call(SYS_readlink, object.get_path(), target.data(), target.size() - 1);
    state->regions.libraries.add(is_program ? target.data() : path);
    apply_region_settings();
  }
}

const char* resolve_plugin_name(const char* name) {
  JobState* state =
      name == gcc::amd_plugin || name == gcc::nvidia_plugin ? get_job_state() : nullptr;
  if (state == nullptr) return name;
  // libgomp then only runs host fallbacks, for which it need not start a GPU's driver.
  if (has_replaced_libgomp) return "/hidden/by/offramp/run/--device/cpu";
  ++state->regions.plugin_search_count;
  apply_region_settings();
  return name;
}

}  // namespace offramp::loader
