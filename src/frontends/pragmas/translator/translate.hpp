// Translates preprocessed source with Intel's offload pragmas to preprocessed source for GCC.
#pragma once

#include <functional>
#include <string>

#include "frontends/pragmas/translator/syntax_tree.hpp"

namespace offramp::pragmas {

using Preprocessor = std::function<std::string(const std::string&)>;

/// `text` comes from `cpp -dD`, which has not expanded the macros in these pragmas. Throws
/// SourceError.
std::string translate(std::string text, const Language& language, const Preprocessor& preprocess);

/// Formats `translated` for display: without line markers or system headers.
std::string format_listing(std::string_view translated);

}  // namespace offramp::pragmas
