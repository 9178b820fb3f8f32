#include "frontends/directives/library_registry.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "base/loaded_code.hpp"
#include "base/region_obstacles.hpp"
#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {

struct LibraryRegistry::LoadedObject {
  /// A relative name is unusable, because the working directory may have changed.
  std::string get_path() const {
    if (name.empty()) return "/proc/self/exe";
    return name.starts_with('/') ? name : find_mapped_file(headers).path.string();
  }

  template <class Entry>
  std::span<const Entry> get_table(const ElfFile& file, std::string_view section_name) const {
    const auto section = file.find_section(section_name);
    if (!section) return {};
    return {reinterpret_cast<const Entry*>(base + section->sh_addr),
            section->sh_size / sizeof(Entry)};
  }

  std::uintptr_t base;
  std::string name;
  const void* headers;
};

void LibraryRegistry::scan_object(const LoadedObject& object) {
  const std::string path = object.get_path();
  const ElfFile file{path};
  if (gcc::imports_function(file, "GOMP_task") ||
      gcc::imports_function(file, "GOMP_taskwait_depend_nowait")) {
    has_host_tasks_ = true;
  }
  if (const auto obstacle = gcc::find_worker_obstacle(file)) {
    obstacle_ = fmt::format("{} {}", find_mapped_file(object.headers).path.string(), *obstacle);
    if (gcc::find_host_only_feature(file)) global_obstacle_ = obstacle_;
  }

  const auto regions = object.get_table<const void*>(file, gcc::function_table_section);
  const auto variables = object.get_table<Variable>(file, gcc::variable_table_section);
  if (gcc::contains_regions(file)) region_paths_.push_back(path);
  if (regions.empty() && variables.empty()) return;
  // This also waits until another thread's dlopen has relocated the tables.
  std::shared_ptr<void> pin = pin_library(object.headers);
  regions_.insert(regions.begin(), regions.end());
  const auto is_same_table = [&](auto table) { return table.data() == variables.data(); };
  if (variables.empty() || std::ranges::any_of(variable_tables_, is_same_table)) return;
  variable_tables_.push_back(variables);
  pins_.push_back(std::move(pin));
}

void LibraryRegistry::scan_new_objects() {
  const std::lock_guard lock{mutex_};
  const std::uint64_t load_count = load_count_;
  if (const std::uint64_t unload_count = get_unload_count(); unload_count != unload_count_) {
    unload_count_ = unload_count;
    scanned_bases_.clear();
    regions_.clear();
    region_paths_.clear();
    obstacle_.reset();
    global_obstacle_.reset();
  }
  std::vector<LoadedObject> objects;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* list) {
        static_cast<std::vector<LoadedObject>*>(list)->push_back(
            {object->dlpi_addr, object->dlpi_name, object->dlpi_phdr});
        return 0;
      },
      &objects);
  for (const LoadedObject& object : objects) {
    if (scanned_bases_.insert(object.base).second) scan_object(object);
  }
  scanned_load_count_ = load_count;
}

std::vector<std::span<const Variable>> LibraryRegistry::get_variable_tables() {
  const std::lock_guard lock{mutex_};
  return variable_tables_;
}

std::optional<std::string> LibraryRegistry::get_obstacle() {
  const std::lock_guard lock{mutex_};
  return obstacle_;
}

void LibraryRegistry::check_region(const void* region) {
  const std::lock_guard lock{mutex_};
  if (global_obstacle_) {
    throw DirectiveError{"a library was loaded after the CPU worker had started to run regions: {}",
                         *global_obstacle_};
  }
  if (regions_.contains(region)) return;
  throw DirectiveError{
      "region '{}' of {} is not in GCC's offload tables, so it could see stale globals; compile "
      "its "
      "source with 'offramp cc', 'c++' or 'fc'",
      get_function_name(region), find_mapped_file(region).path.string()};
}

bool LibraryRegistry::has_gpu_code() {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(region_paths_, [](const std::string& path) {
    return ElfFile{path}.get_bytes().contains(gcc::gpu_image_marker);
  });
}

}  // namespace offramp::directives
