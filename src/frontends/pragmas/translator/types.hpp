// Classifies the types of offloaded variables, and spells them for use outside their function.
#pragma once

#include <cstdint>

#include "frontends/pragmas/translator/syntax_tree.hpp"

namespace offramp::pragmas {

struct Type {
  enum class Kind : std::uint8_t { value, pointer, function_pointer, array, dependent };

  /// Returns the type of the referenced variable or member; dependent for a null cursor.
  static Type from_cursor(CXCursor reference);
  static Type from_clang(CXType type);

  Type get_element() const;
  bool is_const() const;
  bool is_scalar() const;
  bool has_size() const;

  /// An array, or a struct that is too large to copy to the stack.
  bool is_accessed_in_place() const;

  bool has_run_time_size() const;

  /// Whether a copy would contain addresses that are invalid in the other process.
  bool contains_pointers() const;

  std::string get_spelling() const { return consume_string(clang_getTypeSpelling(type)); }

  /// Spells the type for use outside the function. Appends the size of each variable-length array
  /// in the type of `object` to `extents`, and names it by `get_extent_name`.
  std::string format_name(const std::string& object, std::vector<std::string>& extents) const;

  CXType type;
  Kind kind;
};

std::string get_extent_name(std::size_t index);

/// Returns a C function's non-variable declarations before a pragma. Each scope starts with "{".
std::vector<std::string> get_local_declarations(const SyntaxTree& tree,
                                                const RangeContext& context);

}  // namespace offramp::pragmas
