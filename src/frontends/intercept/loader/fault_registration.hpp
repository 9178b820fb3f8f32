// Makes way for a userfaultfd of the program's own. A mapping can be registered with only one.
#pragma once

#include "frontends/intercept/loader/elf_object.hpp"

namespace offramp::loader {

/// Redirects ioctl to a hook, which ends write tracking before the program registers memory.
void intercept_fault_registration(const ElfObject& c_library);

}  // namespace offramp::loader
