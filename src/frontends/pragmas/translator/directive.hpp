// Parses an offload, offload_transfer or offload_wait pragma; expressions are kept as text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontends/pragmas/translator/tokens.hpp"

namespace offramp::pragmas {

struct Subscript {
  std::string start = "0";
  std::string count;  ///< empty for the whole array
  std::string step = "1";
};

/// Such as `grid.values[0:n]`.
struct Reference {
  std::string variable;  ///< `grid`
  std::string name;      ///< `grid.values`
  std::vector<Subscript> subscripts;
};

/// One reference of a data clause, with the clause's modifiers.
struct Clause {
  Reference reference;
  bool copies_in = false;
  bool copies_out = false;
  std::string length;
  std::string alloc_if;
  std::string free_if;
  std::string align;
  std::optional<Reference> into;
  std::vector<Subscript> alloc;
  bool is_targetptr = false;
  bool is_preallocated = false;

  bool has_transfer() const { return copies_in || copies_out; }
  const Reference& get_device_side() const { return into && copies_in ? *into : reference; }
  const Reference& get_host_side() const { return into && copies_out ? *into : reference; }
};

struct Directive {
  bool has_block = false;
  std::string target = "-1";
  std::string condition;
  std::string status;
  std::string signal;
  std::vector<std::string> waits;
  bool is_optional = false;
  bool is_mandatory = false;  ///< explicitly
  std::vector<Clause> clauses;
};

/// `clauses` follow the pragma's name, and have their macros expanded. Throws SourceError.
Directive parse_directive(const Token& pragma, Tokens clauses);

}  // namespace offramp::pragmas
