// Lowers Cilk array notation, which programs for Intel's compiler use alongside offload pragmas.
#pragma once

#include <string>

#include "frontends/pragmas/translator/syntax_tree.hpp"

namespace offramp::pragmas {

/// Rewrites assignments to 1-D sections, and their sums, as loops. Throws SourceError for other
/// uses.
std::string lower_array_notation(const std::string& original, const Language& language);

}  // namespace offramp::pragmas
