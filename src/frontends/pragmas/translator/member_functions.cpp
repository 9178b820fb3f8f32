#include "frontends/pragmas/translator/member_functions.hpp"

#include <algorithm>
#include <set>

#include "frontends/pragmas/translator/tokens.hpp"

namespace offramp::pragmas {
namespace {

bool has_member_named(CXCursor record, std::string_view name) {
  return std::ranges::any_of(get_children(record), [&](CXCursor child) {
    if (child.kind == CXCursor_CXXBaseSpecifier) {
      return has_member_named(
          clang_getTypeDeclaration(clang_getCanonicalType(clang_getCursorType(child))), name);
    }
    return (child.kind == CXCursor_FieldDecl || child.kind == CXCursor_CXXMethod) &&
           consume_string(clang_getCursorSpelling(child)) == name;
  });
}

class ThisUseFinder {
 public:
  explicit ThisUseFinder(const SyntaxTree& tree) : tree_{tree} {}

  bool may_member_use_this(CXCursor member) {
    if (member.kind == CXCursor_VarDecl || clang_CXXMethod_isStatic(member) != 0) return false;
    const CXCursor definition = clang_getCursorDefinition(member);
    if (definition.kind != CXCursor_CXXMethod || clang_CXXMethod_isVirtual(definition) != 0)
      return true;
    if (!visited_offsets_.insert(get_offset(definition)).second) return false;
    return !tree_.find_errors(get_range(definition)).empty() || has_member_in_pragma(definition) ||
           contains_use_of_this(definition);
  }

 private:
  /// libclang does not parse pragmas.
  bool has_member_in_pragma(CXCursor definition) const {
    const std::string text = tree_.get_text(get_range(definition));
    const auto is_member = [&](const Token& word) {
      return word == "this" ||
             has_member_named(clang_getCursorSemanticParent(definition), word.text);
    };
    return std::ranges::any_of(tokenize(text), [&](const Token& token) {
      return token.kind == Token::Kind::pragma &&
             std::ranges::any_of(tokenize(token.text.substr(1)), is_member);
    });
  }

  bool contains_use_of_this(CXCursor parent) {
    return std::ranges::any_of(get_children(parent), [&](CXCursor child) {
      const auto is_expression = [](CXCursor cursor) {
        return clang_isExpression(cursor.kind) != 0;
      };
      const bool has_implicit_this = child.kind == CXCursor_MemberRefExpr &&
                                     std::ranges::none_of(get_children(child), is_expression);
      return child.kind == CXCursor_CXXThisExpr ||
             (has_implicit_this && may_member_use_this(clang_getCursorReferenced(child))) ||
             contains_use_of_this(child);
    });
  }

  const SyntaxTree& tree_;
  std::set<std::size_t> visited_offsets_;
};

}  // namespace

bool may_use_this(CXCursor method, const SyntaxTree& tree) {
  return ThisUseFinder{tree}.may_member_use_this(method);
}

}  // namespace offramp::pragmas
