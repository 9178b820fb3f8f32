// The rtld-audit(7) callbacks, which the dynamic loader calls for every library. They are
// serialized by its lock.
#include <link.h>

#include <utility>

#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/fault_registration.hpp"
#include "frontends/intercept/loader/fftw_plans.hpp"
#include "frontends/intercept/loader/hooks.hpp"
#include "frontends/intercept/loader/initializers.hpp"
#include "frontends/intercept/loader/job_client.hpp"
#include "frontends/intercept/loader/long_jumps.hpp"
#include "frontends/intercept/loader/numpy_hook.hpp"
#include "frontends/intercept/loader/regions.hpp"
#include "frontends/intercept/loader/static_tls.hpp"

namespace {

using namespace offramp::loader;

constinit const link_map* program = nullptr;
constinit bool is_starting = true;
constinit bool is_first_object = false;
constinit bool has_job = false;

}  // namespace

#pragma GCC visibility push(default)

unsigned la_version(unsigned /*max_version*/) {
  has_job = read_job_name();
  return 1;
}

void la_activity(std::uintptr_t* /*cookie*/, unsigned activity) {
  if (activity == LA_ACT_CONSISTENT) is_starting = false;
  is_first_object = activity == LA_ACT_ADD;
}

char* la_objsearch(const char* name, std::uintptr_t* /*cookie*/, unsigned origin) {
  return const_cast<char*>(has_job && origin == LA_SER_ORIG ? resolve_plugin_name(name) : name);
}

unsigned la_objopen(link_map* map, Lmid_t link_namespace, std::uintptr_t* /*cookie*/) {
  const ElfObject object{*map};
  if (program == nullptr) {
    program = map;
  } else if (is_starting) {
    reserve_static_tls(object, ElfObject{*program});
  }
  if (has_job && link_namespace == LM_ID_BASE && try_register_c_library(object)) {
    intercept_long_jumps(object);
    intercept_fault_registration(object);
  }
  const bool is_numpy = has_job && intercept_numpy(object);
  if ((has_job && install_hooks(object)) || is_numpy) load_engine_on_init(object);
  if (has_job) detect_regions(object, std::exchange(is_first_object, false));
  return 0;  // no symbol binding callbacks, which keeps the loader on its fast path
}

unsigned la_objclose(std::uintptr_t* cookie) {
  const auto* library = reinterpret_cast<const link_map*>(*cookie);
  release_hooks(*library);
  unregister_plans(library);
  unregister_plugin(*library);
  cancel_initializer_callbacks(*library);
  return 0;
}

#pragma GCC visibility pop
