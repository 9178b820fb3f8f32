// Generates the tables that tell the runtime which globals a block uses through function calls.
#pragma once

#include <span>
#include <string>

#include "frontends/pragmas/translator/call_graph.hpp"
#include "frontends/pragmas/translator/site.hpp"

namespace offramp::pragmas {

/// Returns the code for the end of the file, where every global is declared. It defines the
/// `reach_function` of each site that needs one, and sets that name.
std::string write_reachability_tables(std::span<Site> sites, const SyntaxTree& tree,
                                      const Language& language, const Token& last_token);

}  // namespace offramp::pragmas
