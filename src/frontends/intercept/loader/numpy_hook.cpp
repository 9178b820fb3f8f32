#include "frontends/intercept/loader/numpy_hook.hpp"

#include <algorithm>

#include "frontends/intercept/array_fft.hpp"
#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/hooks.hpp"

namespace offramp::loader {
namespace {

constexpr std::string_view numpy_initializer_name = "PyInit__multiarray_umath";

constinit void* (*numpy_initializer)() = nullptr;
constinit InstalledHook array_fft_hook{};

void run_array_fft_on_host(ArrayFftRequest& request) { request.run_on_host(request); }

std::uint64_t get_min_array_fft_points() {
  if (job->settings.mode == OffloadMode::always) return 0;
  return std::max<std::uint64_t>(array_fft_hook.hook->min_work, min_considered_work);
}

// Python calls it with the GIL held, before any of numpy's other modules is imported.
void* initialize_numpy() {
  const char* path = job->settings.python_hooks_path.data();
  if (void* install = load_symbol(path, install_python_hooks_name)) {
    reinterpret_cast<InstallPythonHooks*>(install)(
        {reinterpret_cast<void (*)(ArrayFftRequest&)>(array_fft_hook.thunk),
         get_min_array_fft_points},
        path);
  }
  return numpy_initializer();
}

}  // namespace

extern "C" Continuation offramp_route_array_fft(Hook& hook, Word* frame) {
  auto& request = *reinterpret_cast<ArrayFftRequest*>(frame[0]);
  if (thread.is_in_internal_call) return {hook.original};
  count_call(fft_routine.get_index());
  const Continuation continuation = request.call != nullptr || job->settings.is_timed
                                        ? route_call(hook, frame, request.point_count, request.call)
                                        : run_sampled_call(hook, frame);
  request.is_timed = continuation.host_frame != nullptr;
  return continuation;
}

bool intercept_numpy(const ElfObject& object) {
  if (numpy_initializer != nullptr || object.find_symbol(numpy_initializer_name) == nullptr)
    return false;
  array_fft_hook = add_array_fft_hook(object, reinterpret_cast<void*>(run_array_fft_on_host));
  if (array_fft_hook.hook == nullptr) return false;
  numpy_initializer = reinterpret_cast<void* (*)()>(
      object.redirect_symbol(numpy_initializer_name, reinterpret_cast<void*>(initialize_numpy)));
  return true;
}

}  // namespace offramp::loader
