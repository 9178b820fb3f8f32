// Runs a callback after a library is relocated, an event that the audit interface lacks.
#pragma once

#include "frontends/intercept/loader/elf_object.hpp"

namespace offramp::loader {

using InitializerCallback = void(const link_map& library);

/// Redirects the DT_INIT of `object`, so that `callback` runs after it and before the object's
/// constructors. Returns false if it has no DT_INIT, or too many callbacks are pending.
bool call_after_initializer(const ElfObject& object, InitializerCallback* callback);

/// Call when `library` is unloaded, which precedes its initializer if dlopen fails.
void cancel_initializer_callbacks(const link_map& library);

}  // namespace offramp::loader
