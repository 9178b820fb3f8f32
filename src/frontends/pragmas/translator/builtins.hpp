// Handles the functions that Intel's compiler knows without a declaration.
#pragma once

#include "frontends/pragmas/translator/edits.hpp"

namespace offramp::pragmas {

/// Defines those that `tokens` use and do not declare. Throws SourceError for an intrinsic of the
/// Knights Corner instruction set.
void define_intel_builtins(Tokens tokens, Edits& edits);

}  // namespace offramp::pragmas
