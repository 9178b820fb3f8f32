// Installs the hooks of numpy.fft and scipy.fft when Python imports numpy. This needs no file in
// the program's Python environment, and no variable.
#pragma once

#include "frontends/intercept/loader/elf_object.hpp"

namespace offramp::loader {

/// Returns true if `object` is numpy's core module. The engine then needs it.
bool intercept_numpy(const ElfObject& object);

}  // namespace offramp::loader
