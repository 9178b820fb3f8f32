// Describes one pragma, its statement and the variables that they use.
#pragma once

#include "frontends/pragmas/translator/directive.hpp"
#include "frontends/pragmas/translator/types.hpp"

namespace offramp::pragmas {

struct Variable {
  std::string name;
  CXCursor declaration;
  Type type;
  bool is_static = false;  ///< the worker has its own instance
  bool is_bound = false;   ///< the outlined block declares a local for it
  bool is_persistent = false;
  bool is_used = false;               ///< by the statement or its OpenMP pragmas
  bool is_private_in_openmp = false;  ///< or in any clause where an array must not decay
  std::vector<const Token*> uses{};   ///< in the statement
};

/// An explicit clause, or one implied by the use of a variable.
struct Item {
  Clause clause;
  std::size_t variable;
  Type device_type;
  Type host_type;
};

/// A local C++ constant, which the block may need at compile time.
struct Constant {
  std::string name;
  bool is_constexpr;
};

inline std::string format_length_error(const std::string& name) {
  return fmt::format(
      "'{0}' is a pointer with no length; name it in a clause, as in inout({0} : length(n)), or as "
      "nocopy({0}) if the device has it already",
      name);
}

inline std::string format_copy_error(const std::string& name, const std::string& reason) {
  return fmt::format(
      "'{}' is not bitwise copyable, because {}; transfer its data through a plain pointer, as in "
      "in(data : length(n))",
      name, reason);
}

struct Site {
  Tokens tokens;  ///< the pragma and then its statement
  Directive directive;

  // Found by `find_variables`.
  std::vector<Variable> variables{};
  std::vector<Item> items{};
  std::vector<Constant> constants{};
  std::vector<const Token*> redundant_tokens{};  ///< each `this->`
  std::vector<const Token*> method_calls{};      ///< of members that do not use `this`
  std::vector<std::string> declarations{};
  CXCursor block{};  ///< the statement with its probes

  std::string reach_function{};  ///< set by `write_reachability_tables` if the block has calls

  const Token& get_pragma() const { return tokens.front(); }
  Tokens get_statement() const { return tokens.subspan(1); }
};

}  // namespace offramp::pragmas
