#include "frontends/pragmas/translator/reachability_tables.hpp"

#include "frontends/pragmas/translator/code_writer.hpp"

namespace offramp::pragmas {
namespace {

/// Returns the globals that a clause keeps on the device across offloads.
ReachableSet find_managed_globals(std::span<const Site> sites) {
  ReachableSet managed;
  for (const Site& site : sites) {
    for (const auto& [clause, variable, device_type, host_type] : site.items) {
      if (!site.directive.has_block || !clause.has_transfer() || !clause.alloc_if.empty() ||
          !clause.free_if.empty() || clause.into) {
        managed.add_global(site.variables[variable].declaration);
      }
    }
  }
  return managed;
}

void write_symbol_lists(const ReachableSet& reachable, std::size_t index, const Language& language,
                        CodeWriter& code) {
  code.add_line("static const offramp_global offramp_globals_{}[] = {{", index);
  for (const auto& [name, is_copyable] : reachable.globals) {
    const std::string variable = language.is_cxx ? "::" + name : name;
    const std::string is_trivial =
        language.is_cxx ? fmt::format("__is_trivially_copyable(__typeof__({}))", variable) : "1";
    code.add_line(R"({{"{0}", {1}({2}), sizeof({2}), {3}}},)", name,
                  language.is_cxx ? "__builtin_addressof" : "&", variable,
                  is_copyable ? is_trivial : "0");
  }
  for (const std::string& name : reachable.inaccessible_members)
    code.add_line(R"({{"{}", 0, 0, 0}},)", name);
  code.add_line("{{0, 0, 0, 0}}");
  code.add_line("}};");
  std::string callees;
  for (const std::string& callee : reachable.callees) callees += fmt::format(R"("{}", )", callee);
  code.add_line("static const char* const offramp_callees_{}[] = {{{}0}};", index, callees);
}

}  // namespace

std::string write_reachability_tables(std::span<Site> sites, const SyntaxTree& tree,
                                      const Language& language, const Token& last_token) {
  const CallGraph graph{tree};
  std::vector<std::pair<std::string, ReachableSet>> rows{std::from_range,
                                                         graph.find_exported_functions()};
  rows.emplace_back("", find_managed_globals(sites));
  CodeWriter accessors{last_token};
  for (Site& site : sites) {
    ReachableSet reachable =
        site.directive.has_block ? graph.find_reachable(site.block) : ReachableSet{};
    // The block's own variables are in its clauses.
    ReachableSet named;
    for (const Variable& variable : site.variables) named.add_global(variable.declaration);
    std::erase_if(reachable.globals,
                  [&](const auto& global) { return named.globals.contains(global.first); });
    for (const std::string& name : named.inaccessible_members)
      reachable.inaccessible_members.erase(name);
    if (reachable.is_empty()) continue;
    site.reach_function = fmt::format("offramp_get_reach_{}", rows.size());
    accessors.add_line("static const offramp_reach* {}(void) {{ return offramp_reaches + {}; }}",
                       site.reach_function, rows.size());
    rows.emplace_back("<block>", std::move(reachable));
  }

  CodeWriter code{last_token};
  for (std::size_t index = 0; index < rows.size(); ++index)
    write_symbol_lists(rows[index].second, index, language, code);
  code.add_line("static const offramp_reach offramp_reaches[] = {{");
  for (std::size_t index = 0; index < rows.size(); ++index)
    code.add_line(R"({{"{0}", offramp_globals_{1}, offramp_callees_{1}}},)", rows[index].first,
                  index);
  code.add_line("}};");
  // In C++ an initializer at the end runs after those of the file's globals.
  code.add_line(
      "{}static void offramp_register(void) {{ offramp_register_functions(offramp_reaches, {}); }}",
      language.is_cxx ? "" : "__attribute__((constructor)) ", rows.size());
  if (language.is_cxx)
    code.add_line("static const int offramp_registered = (offramp_register(), 1);");
  code.add_line("__attribute__((destructor)) static void offramp_unregister(void) {{");
  code.add_line("offramp_unregister_functions(offramp_reaches);");
  code.add_line("}}");
  return code.get_text() + accessors.get_text() + '\n';
}

}  // namespace offramp::pragmas
