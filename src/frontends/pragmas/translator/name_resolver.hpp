// Resolves the names in a pragma and in its statement to their declarations.
//
// libclang ignores these pragmas and, as invoked here, OpenMP's. So each pragma is replaced by
// probes: one expression per name, which libclang resolves in the pragma's scope.
#pragma once

#include <map>

#include "frontends/pragmas/translator/edits.hpp"
#include "frontends/pragmas/translator/site.hpp"

namespace offramp::pragmas {

/// A reference in the statement to a declaration outside it.
struct Use {
  const Token* token;  ///< null in an OpenMP pragma
  std::string name;
  std::string member_path;  ///< `s.a.b`, where `name` is `s`
  CXCursor reference;
  std::string openmp_clause{};
};

class NameResolver {
 public:
  /// Adds the probes to `edits`.
  NameResolver(const Site& site, Edits& edits);

  /// `tree` must be parsed from the text with all edits applied. Throws SourceError if libclang did
  /// not parse the whole statement, because a variable could then be missed.
  void resolve(const SyntaxTree& tree);

  /// Returns the reference in the probe for `name`, or a null cursor if libclang found none.
  CXCursor find_reference(const std::string& name) const;

  std::vector<Use> find_uses() const;

  /// Returns the first `return` token that would exit the statement, or null.
  const Token* find_first_return() const;

  const RangeContext& get_context() const { return context_; }

 private:
  void check_parsed(const SyntaxTree& tree) const;
  void add_uses_in_openmp(const Token& pragma, std::vector<Use>& uses) const;
  bool is_declared_inside(const std::string& name) const;

  const Site& site_;
  const Edits& edits_;
  std::map<std::string, std::size_t> probe_ends_;
  std::size_t probes_bytes_ = 0;
  SourceRange range_{};
  RangeContext context_;
};

}  // namespace offramp::pragmas
