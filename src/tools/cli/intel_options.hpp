// Lets the compiler wrappers accept command lines that were written for Intel's icc and icpc.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/compiler_flags.hpp"

namespace offramp {

/// Replaces Intel's options with GCC's. If there are any, or an input has offload pragmas, it also
/// adds the defaults of Intel's compiler. Throws for an option that cannot work.
std::vector<std::string> translate_intel_options(Language language,
                                                 const std::vector<std::string>& arguments);

}  // namespace offramp
