// Translates Intel's language extensions other than the offload pragmas.
#pragma once

#include "frontends/pragmas/translator/edits.hpp"

namespace offramp::pragmas {

/// Rewrites the extensions for GCC. Target attributes are removed, because the worker has all code
/// and data. Returns true if any declaration is marked for the target.
bool remove_dialect(Tokens tokens, Edits& edits);

}  // namespace offramp::pragmas
