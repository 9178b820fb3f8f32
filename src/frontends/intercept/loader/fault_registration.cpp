#include "frontends/intercept/loader/fault_registration.hpp"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/threads.hpp"

namespace offramp::loader {
namespace {

constinit int (*original_ioctl)(int, unsigned long, void*) = nullptr;

// The engine registers memory by a direct system call.
int hook_ioctl(int descriptor, unsigned long request, void* argument) {
  if (static_cast<unsigned>(request) == static_cast<unsigned>(UFFDIO_REGISTER) && engine != nullptr)
    engine.load()->stop_tracking(get_process_number());
  return original_ioctl(descriptor, request, argument);
}

}  // namespace

void intercept_fault_registration(const ElfObject& c_library) {
  original_ioctl = reinterpret_cast<decltype(original_ioctl)>(
      c_library.redirect_symbol("ioctl", reinterpret_cast<void*>(hook_ioctl)));
}

}  // namespace offramp::loader
