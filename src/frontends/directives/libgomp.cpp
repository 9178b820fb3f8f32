#include "frontends/directives/libgomp.hpp"

#include <dlfcn.h>

namespace offramp::directives {

Libgomp::Libgomp(const gcc::BindRequest& request) : library{request.libgomp} {
  void* handle = ::dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);  // which keeps it loaded
  const auto bind = [&]<class Function>(Function*& function, const char* name) {
    void* address = request.find_original(library, name);
    if (address == nullptr && handle != nullptr) address = ::dlsym(handle, name);
    function = reinterpret_cast<Function*>(address);
  };
  bind(run_task, "GOMP_task");
  bind(start_teams, "GOMP_teams4");
  bind(run_target, "GOMP_target_ext");
  bind(get_default_device, "omp_get_default_device");
  bind(get_nesting_level, "omp_get_level");
  bind(pause_resources, "omp_pause_resource_all");
}

void Libgomp::create_task(RegionFunction* body, void* data, void** depend, bool is_deferred) const {
  constexpr unsigned depend_flag = 8;
  struct Call {
    RegionFunction* body;
    void* data;
  } call{body, data};
  const auto run_call = [](void* copy) {
    static_cast<Call*>(copy)->body(static_cast<Call*>(copy)->data);
  };
  run_task(run_call, &call, nullptr, sizeof call, alignof(Call), is_deferred,
           depend != nullptr ? depend_flag : 0, depend, 0, nullptr);
}

}  // namespace offramp::directives
