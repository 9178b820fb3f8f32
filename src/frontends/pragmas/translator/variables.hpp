// Determines which variables each offload transfers, and checks that they are transferable.
#pragma once

#include "frontends/pragmas/translator/name_resolver.hpp"

namespace offramp::pragmas {

/// Fills in the site's variables and items. Throws SourceError.
void find_variables(Site& site, const NameResolver& names, const SyntaxTree& tree,
                    const Language& language);

/// Marks the automatic variables whose value on the device some pragma of the file relies on.
void mark_persistent(std::span<Site> sites);

}  // namespace offramp::pragmas
