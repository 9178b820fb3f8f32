// Decides whether the CPU worker runs this process's regions, and binds libgomp's entry points.
#include "frontends/directives/entry_points.hpp"

#include "base/text.hpp"
#include "frontends/directives/region_runtime.hpp"

namespace offramp::directives {
namespace {

/// Returns null if regions stay with libgomp.
const EntryPointTable* start_region_runtime(const gcc::BindRequest& request) {
  if (normalize_text(get_environment_value("OMP_TARGET_OFFLOAD")) == "disabled") return nullptr;
  auto runtime = std::make_unique<RegionRuntime>(request);
  if (request.has_gpu && runtime->libraries.has_gpu_code()) return nullptr;
  std::optional<std::string> obstacle = runtime->libraries.get_obstacle();
  if (runtime->get_device_count() == 0)
    obstacle =
        fmt::format("the program has removed {} from its environment", gcc::workers_variable);
  if (runtime->libgomp.start_teams == nullptr)
    obstacle = fmt::format("{} is older than GCC 12's", request.libgomp->l_name);
  if (obstacle && runtime->is_mandatory)
    throw DirectiveError{"OMP_TARGET_OFFLOAD is mandatory, but {}", *obstacle};
  if (obstacle) {
    request.report_obstacle(obstacle->c_str());
    return nullptr;
  }
  region_runtime = runtime.release();
  auto* table = new EntryPointTable;
  add_openmp_constructs(*table);
  add_openmp_routines(*table);
  add_openacc_constructs(*table);
  add_openacc_device_routines(*table);
  add_openacc_data_routines(*table);
  return table;
}

void* bind_entry_point(const gcc::BindRequest& request) {
  static const EntryPointTable* const table = start_region_runtime(request);
  if (table == nullptr) return nullptr;
  if (request.libgomp != region_runtime->libgomp.library) {
    const std::string obstacle =
        fmt::format("{} is the second libgomp of its process", request.libgomp->l_name);
    request.report_obstacle(obstacle.c_str());
    return nullptr;
  }
  const EntryPoint* entry = table->find(request.name);
  if (entry == nullptr) {
    throw DirectiveError{
        "the program calls {}, which Offramp does not implement for the CPU worker", request.name};
  }
  if (entry->original != nullptr)
    *entry->original = request.find_original(request.libgomp, request.name);
  return entry->replacement;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* offramp_bind_entry_point(
    const gcc::BindRequest& request) {
  return Guarded<bind_entry_point>::call(request);
}

}  // namespace offramp::directives
