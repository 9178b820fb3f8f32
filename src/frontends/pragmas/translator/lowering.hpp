// Lowers a pragma to descriptor tables and a call of the runtime library.
#pragma once

#include "frontends/pragmas/translator/code_writer.hpp"
#include "frontends/pragmas/translator/site.hpp"

namespace offramp::pragmas {

/// `block` names the outlined function, or is "0". `extents` is the result of `write_block`.
void write_call(const Site& site, const std::string& block, const std::vector<std::string>& extents,
                const Language& language, CodeWriter& code);

}  // namespace offramp::pragmas
