// Finds the globals that a file's functions and offloaded blocks use, directly or through calls.
//
// Functions are matched by name only, so all overloads, templates and virtual functions match. This
// over-approximation costs only extra transfers.
#pragma once

#include <map>
#include <set>
#include <string>

#include "frontends/pragmas/translator/syntax_tree.hpp"

namespace offramp::pragmas {

struct ReachableSet {
  std::map<std::string, bool> globals;  ///< qualified name -> is bitwise copyable
  /// Static members that cannot be named at file scope: private ones, and those of templates.
  std::set<std::string> inaccessible_members;
  std::set<std::string> callees;

  bool is_empty() const {
    return globals.empty() && inaccessible_members.empty() && callees.empty();
  }

  /// Ignores a variable that is constant, or local to a function.
  void add_global(CXCursor declaration);
};

class CallGraph {
 public:
  explicit CallGraph(const SyntaxTree& tree);

  /// The result's callees are those that another file may define.
  ReachableSet find_reachable(CXCursor block) const;

  /// Returns the reachable set of each function that another file can call.
  std::map<std::string, ReachableSet> find_exported_functions() const;

 private:
  void add_functions(CXCursor scope);
  void add_uses(CXCursor parent, ReachableSet& uses, std::set<std::string>* address_taken) const;
  ReachableSet compute_closure(ReachableSet uses) const;

  const SyntaxTree& tree_;
  std::map<std::string, ReachableSet> functions_;
  std::set<std::string> static_names_;
  ReachableSet declared_;  // candidates for dependent names
};

}  // namespace offramp::pragmas
