// Outlines an offloaded statement into a function that takes the addresses of its variables.
#pragma once

#include "frontends/pragmas/translator/code_writer.hpp"
#include "frontends/pragmas/translator/edits.hpp"
#include "frontends/pragmas/translator/site.hpp"

namespace offramp::pragmas {

/// Returns the sizes of variable-length arrays, which are passed after the site's variables.
std::vector<std::string> write_block(const Site& site, const std::string& name,
                                     const Language& language, Edits edits, CodeWriter& code);

}  // namespace offramp::pragmas
