// Restarts a program whose libraries need more static TLS than the tunable grants.
#pragma once

#include "frontends/intercept/loader/elf_object.hpp"
#include "frontends/intercept/static_tls_tunable.hpp"

namespace offramp::loader {

/// Call for each object loaded at startup. If static TLS is exhausted, re-executes the program with
/// more. None of the program's code has run yet, so no side effect is repeated.
void reserve_static_tls(const ElfObject& object, const ElfObject& program);

}  // namespace offramp::loader
