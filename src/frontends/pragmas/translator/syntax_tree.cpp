#include "frontends/pragmas/translator/syntax_tree.hpp"

#include "base/error.hpp"

namespace offramp::pragmas {
namespace {

std::size_t get_file_offset(CXSourceLocation location) {
  unsigned offset = 0;
  clang_getFileLocation(location, nullptr, nullptr, nullptr, &offset);
  return offset;
}

void record_name(CXCursor cursor, SourceRange extent, RangeContext& context) {
  if (cursor.kind == CXCursor_DeclRefExpr || cursor.kind == CXCursor_MemberRefExpr) {
    context.names.insert_or_assign(extent.end, cursor);
  } else if (clang_isReference(cursor.kind) != 0) {
    context.names.emplace(extent.end, cursor);
  } else if (clang_isDeclaration(cursor.kind) != 0) {
    context.names.emplace(
        get_offset(cursor) + consume_string(clang_getCursorSpelling(cursor)).size(), cursor);
  }
}

void collect_context(CXCursor parent, SourceRange range, bool is_in_inner_function,
                     RangeContext& context) {
  const bool is_scope =
      parent.kind == CXCursor_CompoundStmt && get_range(parent).start < range.start;
  if (is_scope && context.scopes.empty()) context.function_start = get_range(parent).start;
  if (is_scope) context.scopes.emplace_back();
  for (const CXCursor child : get_children(parent)) {
    const SourceRange extent = get_range(child);
    if (is_scope && child.kind == CXCursor_DeclStmt && extent.end <= range.start)
      context.scopes.back().append_range(get_children(child));
    if (extent.end <= range.start || extent.start >= range.end) continue;
    const bool is_inside = range.contains(extent.start);
    if (is_inside) record_name(child, extent, context);
    if (child.kind == CXCursor_CompoundStmt && extent.start == range.start &&
        extent.end == range.end)
      context.block = child;
    if (is_inside && child.kind == CXCursor_ReturnStmt && !is_in_inner_function)
      context.returns.push_back(extent.start);
    const bool opens_function =
        child.kind == CXCursor_LambdaExpr || clang_isDeclaration(child.kind) != 0;
    collect_context(child, range, is_in_inner_function || (is_inside && opens_function), context);
  }
}

}  // namespace

std::string consume_string(CXString owned) {
  const char* characters = clang_getCString(owned);
  std::string text = characters != nullptr ? characters : "";
  clang_disposeString(owned);
  return text;
}

std::size_t get_offset(CXCursor cursor) { return get_file_offset(clang_getCursorLocation(cursor)); }

SourceRange get_range(CXCursor cursor) {
  const CXSourceRange range = clang_getCursorExtent(cursor);
  return {get_file_offset(clang_getRangeStart(range)), get_file_offset(clang_getRangeEnd(range))};
}

bool is_function(CXCursor cursor) {
  return cursor.kind == CXCursor_FunctionDecl || cursor.kind == CXCursor_FunctionTemplate ||
         cursor.kind == CXCursor_CXXMethod || cursor.kind == CXCursor_Constructor ||
         cursor.kind == CXCursor_Destructor || cursor.kind == CXCursor_ConversionFunction;
}

bool is_variable(CXCursor declaration) {
  // libclang reports a structured binding as an unexposed declaration.
  return declaration.kind == CXCursor_VarDecl || declaration.kind == CXCursor_ParmDecl ||
         declaration.kind == CXCursor_FieldDecl || declaration.kind == CXCursor_UnexposedDecl;
}

bool is_in_standard_library(CXCursor declaration) {
  CXString file;
  clang_getPresumedLocation(clang_getCursorLocation(declaration), &file, nullptr, nullptr);
  const std::string path = consume_string(file);
  const auto is_in = [&](const char* directory) { return path.contains(directory); };
  return is_in("/usr/include/") || is_in("/include/c++/") || is_in("/lib/gcc/");
}

std::vector<CXCursor> get_children(CXCursor parent) {
  std::vector<CXCursor> children;
  const auto append = [](CXCursor child, CXCursor /*parent*/, CXClientData data) {
    static_cast<std::vector<CXCursor>*>(data)->push_back(child);
    return CXChildVisit_Continue;
  };
  clang_visitChildren(parent, append, &children);
  return children;
}

SyntaxTree::SyntaxTree(std::string text, const Language& language) : text_{std::move(text)} {
  std::vector<const char*> arguments{"-x",
                                     language.is_cxx ? "c++" : "c",
                                     language.standard.c_str(),
                                     "-undef",
                                     "-nostdinc",
                                     "-Wno-everything",
                                     "-ferror-limit=0",
                                     "-fno-spell-checking",
                                     "-fno-builtin",
                                     "-D_Float32=float",
                                     "-D_Float64=double",
                                     "-D_Float32x=double",
                                     "-D_Float64x=long double",
                                     "-D_Float128=__float128"};
  for (const std::string& flag : language.flags) arguments.push_back(flag.c_str());
  CXUnsavedFile file{"translated", text_.data(), text_.size()};
  unit_.reset(clang_parseTranslationUnit(index_.get(), file.Filename, arguments.data(),
                                         static_cast<int>(arguments.size()), &file, 1,
                                         CXTranslationUnit_KeepGoing));
  if (!unit_) fail(ErrorCode::failed, "libclang cannot parse a file with {}", language.standard);
}

RangeContext SyntaxTree::find_context(SourceRange range) const {
  RangeContext context;
  collect_context(get_root(), range, false, context);
  return context;
}

std::vector<ParseError> SyntaxTree::find_errors(SourceRange range) const {
  std::vector<ParseError> errors;
  const std::unique_ptr<void, decltype(&clang_disposeDiagnosticSet)> diagnostics{
      clang_getDiagnosticSetFromTU(unit_.get()), clang_disposeDiagnosticSet};
  for (unsigned index = 0; index < clang_getNumDiagnosticsInSet(diagnostics.get()); ++index) {
    CXDiagnostic diagnostic = clang_getDiagnosticInSet(diagnostics.get(), index);
    const std::size_t offset = get_file_offset(clang_getDiagnosticLocation(diagnostic));
    if (clang_getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error && range.contains(offset)) {
      errors.push_back({offset, consume_string(clang_getDiagnosticSpelling(diagnostic))});
    }
  }
  return errors;
}

}  // namespace offramp::pragmas
