// Wraps the libclang syntax tree that resolves the names around a pragma.
//
// The input is preprocessed for GCC, so libclang rejects parts of the system headers. An error is
// therefore reported only if it affects an offloaded statement.
#pragma once

#include <clang-c/Index.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace offramp::pragmas {

struct Language {
  bool is_cxx;
  std::string standard;            ///< such as "-std=c99"
  std::vector<std::string> flags;  ///< the other options that affect parsing

  bool has_static_assert() const { return !standard.ends_with("98") && !standard.ends_with("03"); }
};

/// A half-open range of offsets in the parsed text.
struct SourceRange {
  std::size_t start;
  std::size_t end;

  bool contains(std::size_t offset) const { return start <= offset && offset < end; }
};

std::string consume_string(CXString owned);
std::size_t get_offset(CXCursor cursor);
SourceRange get_range(CXCursor cursor);
bool is_function(CXCursor cursor);
bool is_variable(CXCursor declaration);
std::vector<CXCursor> get_children(CXCursor parent);

/// True for `stdout`, `std::cout` and the like, of which the worker must use its own instance.
bool is_in_standard_library(CXCursor declaration);

/// The names in one source range, and the declarations before it in its enclosing scopes.
struct RangeContext {
  std::map<std::size_t, CXCursor> names;  ///< references and declarations, by the end of the name
  std::vector<std::size_t> returns;       ///< statements that would exit the range
  std::vector<std::vector<CXCursor>> scopes;  ///< declarations by scope, outermost first
  std::size_t function_start = 0;             ///< of the outermost scope
  std::optional<CXCursor> block;              ///< the compound statement that is exactly the range
};

struct ParseError {
  std::size_t offset;
  std::string message;
};

class SyntaxTree {
 public:
  SyntaxTree(std::string text, const Language& language);

  CXCursor get_root() const { return clang_getTranslationUnitCursor(unit_.get()); }
  bool is_followed_by(CXCursor cursor, char character) const {
    return text_[std::min(text_.find_first_not_of(" \t\n", get_range(cursor).end), text_.size())] ==
           character;
  }
  RangeContext find_context(SourceRange range) const;
  std::vector<ParseError> find_errors(SourceRange range) const;
  std::string get_text(SourceRange extent) const {
    return text_.substr(extent.start, extent.end - extent.start);
  }

 private:
  std::string text_;
  std::unique_ptr<void, decltype(&clang_disposeIndex)> index_{clang_createIndex(0, 0),
                                                              clang_disposeIndex};
  std::unique_ptr<CXTranslationUnitImpl, decltype(&clang_disposeTranslationUnit)> unit_{
      nullptr, clang_disposeTranslationUnit};
};

}  // namespace offramp::pragmas
