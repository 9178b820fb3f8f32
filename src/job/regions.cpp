#include "job/regions.hpp"

#include <algorithm>

#include "base/elf_file.hpp"
#include "base/error.hpp"
#include "base/gcc_offloading.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace offramp {
namespace {

bool file_contains(std::string_view path, std::string_view text) {
  return ElfFile{path}.get_bytes().contains(text);
}

std::optional<std::string> find_gpu_regions_obstacle(const JobState& state) {
  if (state.regions.gpu_plugins == 0)
    return "libgomp has no plugin for NVIDIA GPUs; install libgomp-plugin-nvptx1";
  for (const NameList::Name& library : state.regions.libraries.get_names()) {
    if (!file_contains(library.view(), gcc::gpu_image_marker)) {
      return fmt::format("{} contains no GPU code; build it with -foffload=nvptx-none",
                         library.view());
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> get_region_variables(const JobSettings& settings) {
  std::vector<std::string> variables;
  if (settings.has_named_worker) {
    std::string workers;
    for (const DeviceName name : settings.get_devices()) {
      if (name.get_backend().shares_host) workers += name.to_string() + ',';
    }
    variables.push_back(fmt::format("{}={}", gcc::workers_variable, workers));
  }
  for (const std::string_view name : gpu_number_variables) {
    if (settings.has_surveyed_gpu() && get_environment_value(name).empty()) {
      variables.push_back(fmt::format("{}={}", name, unset_gpu_number));
    }
  }
  return variables;
}

bool has_amd_plugin_device() {
  return Process{{.arguments = {get_private_file("offramp-survey"), "amd"},
                  .descriptors = {-1, -1, -1}}}
             .wait() == 0;
}

std::optional<std::string> find_libgomp_obstacle(const std::string& path) {
  if (!ElfFile{path}.is_valid() || file_contains(path, gcc::plugin_support_marker))
    return std::nullopt;
  return fmt::format(
      "{} was built without GPU support; use the libgomp of a GCC that has it, such as Debian's, "
      "or "
      "--device cpu",
      path);
}

bool has_gpu_regions(const JobState& state) {
  return std::ranges::any_of(state.regions.libraries.get_names(),
                             [](const NameList::Name& library) {
                               return file_contains(library.view(), gcc::gpu_image_marker);
                             });
}

std::optional<std::string> explain_host_regions(const JobState& state) {
  if (state.regions.libraries.get_names().empty()) return std::nullopt;
  if (normalize_text(get_environment_value("OMP_TARGET_OFFLOAD")) == "disabled")
    return "OMP_TARGET_OFFLOAD is disabled";
  if (normalize_text(get_environment_value("ACC_DEVICE_TYPE")) == "host")
    return "ACC_DEVICE_TYPE is host";
  if (state.regions.obstacle_count > 0) return std::string{state.regions.first_obstacle.view()};
  const bool has_gpu = state.settings.has_surveyed_gpu();
  if (state.settings.has_named_worker && !(has_gpu && has_gpu_regions(state))) return std::nullopt;
  std::optional<std::string> cause;
  if (state.regions.plugin_search_count > 0) {
    cause = find_gpu_regions_obstacle(state);
  } else {  // no region has run, or libgomp never searches
    for (const NameList::Name& runtime : state.regions.runtimes.get_names())
      cause = cause ? cause : find_libgomp_obstacle(std::string{runtime.view()});
    if (!cause) return std::nullopt;
  }
  return has_gpu ? cause : "the CPU worker runs regions only if --device names it";
}

}  // namespace offramp
