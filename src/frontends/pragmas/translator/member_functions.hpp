// Finds the member functions that an offloaded statement can call without their object.
#pragma once

#include "frontends/pragmas/translator/syntax_tree.hpp"

namespace offramp::pragmas {

/// False only if the file defines `method`, and neither it nor a method that it calls uses `this`.
bool may_use_this(CXCursor method, const SyntaxTree& tree);

}  // namespace offramp::pragmas
