// Selects the device for OpenMP target and OpenACC regions.
#pragma once

#include "frontends/intercept/loader/elf_object.hpp"

namespace offramp::loader {

/// Call for each object before its relocation.
void detect_regions(const ElfObject& object);

/// Returns the name that the dynamic loader should search for: `name`, except for libgomp plugins.
const char* resolve_plugin_name(const char* name);

}  // namespace offramp::loader
