#include "frontends/pragmas/translator/types.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace offramp::pragmas {
namespace {

CXType canonicalize(CXType type) { return clang_getCanonicalType(type); }

bool is_array(CXType type) {
  return clang_getArrayElementType(canonicalize(type)).kind != CXType_Invalid;
}

bool is_unnamed_type(const std::string& spelling) {
  return spelling.contains("(unnamed") || spelling.contains("(anonymous");
}

std::string get_record_name(CXCursor declaration) {
  return fmt::format("offramp_record_{}", get_offset(declaration));
}

}  // namespace

Type Type::from_clang(CXType type) {
  const CXTypeKind pointee = clang_getPointeeType(canonicalize(type)).kind;
  switch (canonicalize(type).kind) {
    case CXType_Pointer:
      return {type, pointee == CXType_FunctionProto || pointee == CXType_FunctionNoProto
                        ? Kind::function_pointer
                        : Kind::pointer};
    case CXType_Invalid:
    case CXType_Unexposed:
    case CXType_Dependent:
    case CXType_Auto:
      return {type, Kind::dependent};
    default:
      return {type, is_array(type) ? Kind::array : Kind::value};
  }
}

Type Type::from_cursor(CXCursor reference) {
  Type found = from_clang(clang_getCursorType(reference));
  // libclang reports an array parameter without pointer decay.
  const CXCursor declaration = clang_getCursorReferenced(reference);
  if (declaration.kind == CXCursor_ParmDecl && is_array(clang_getCursorType(declaration)))
    found.kind = Kind::pointer;
  return found;
}

Type Type::get_element() const {
  for (const CXType outer : {type, canonicalize(type)}) {
    for (const CXType inner : {clang_getArrayElementType(outer), clang_getPointeeType(outer)}) {
      if (inner.kind != CXType_Invalid) return from_clang(inner);
    }
  }
  return from_clang({});
}

bool Type::is_const() const {
  return clang_isConstQualifiedType(canonicalize(type)) != 0 &&
         (kind != Kind::pointer || !is_array(type));
}

bool Type::is_scalar() const {
  return kind == Kind::value && canonicalize(type).kind != CXType_Record;
}

bool Type::is_accessed_in_place() const {
  return kind == Kind::array || (kind == Kind::value && clang_Type_getSizeOf(type) > 1024);
}

bool Type::has_size() const {
  return kind == Kind::pointer || (canonicalize(type).kind != CXType_IncompleteArray &&
                                   canonicalize(type).kind != CXType_Void);
}

bool Type::has_run_time_size() const {
  return (kind == Kind::array && canonicalize(type).kind == CXType_VariableArray) ||
         ((kind == Kind::array || kind == Kind::pointer) && get_element().has_run_time_size());
}

bool Type::contains_pointers() const {
  if (kind == Kind::array) return get_element().contains_pointers();
  bool found = kind == Kind::pointer || kind == Kind::function_pointer ||
               canonicalize(type).kind == CXType_LValueReference;
  const auto visit_field = [](CXCursor field, CXClientData data) {
    *static_cast<bool*>(data) |= from_clang(clang_getCursorType(field)).contains_pointers();
    return CXVisit_Continue;
  };
  if (canonicalize(type).kind != CXType_Record) return found;
  clang_Type_visitFields(canonicalize(type), visit_field, &found);
  for (const CXCursor child : get_children(clang_getTypeDeclaration(canonicalize(type)))) {
    found |= child.kind == CXCursor_CXXBaseSpecifier &&
             from_clang(clang_getCursorType(child)).contains_pointers();
  }
  return found;
}

std::string Type::format_name(const std::string& object, std::vector<std::string>& extents) const {
  const std::string spelling = get_spelling();
  const bool is_array_parameter = kind == Kind::pointer && is_array(type);
  if (!has_run_time_size() && !is_array_parameter && !is_unnamed_type(spelling) &&
      !spelling.contains("typeof")) {
    return fmt::format("__typeof__({})", spelling);
  }
  if (kind == Kind::pointer)
    return fmt::format("__typeof__({}*)", get_element().format_name(object + "[0]", extents));
  if (kind == Kind::array) {
    const std::string inner = get_element().format_name(object + "[0]", extents);
    if (canonicalize(type).kind != CXType_VariableArray)
      return fmt::format("__typeof__({}[{}])", inner, clang_getArraySize(canonicalize(type)));
    extents.push_back(fmt::format("sizeof({0}) / sizeof({0}[0])", object));
    return fmt::format("__typeof__({}[{}])", inner, get_extent_name(extents.size() - 1));
  }
  const Type canonical = from_clang(canonicalize(type));
  if (!is_unnamed_type(canonical.get_spelling()))
    return fmt::format("__typeof__({})", canonical.get_spelling());
  const CXCursor declaration = clang_getTypeDeclaration(canonical.type);
  return declaration.kind == CXCursor_EnumDecl
             ? from_clang(clang_getEnumDeclIntegerType(declaration)).get_spelling()
             : get_record_name(declaration);
}

std::string get_extent_name(std::size_t index) { return fmt::format("offramp_extent_{}", index); }

std::vector<std::string> get_local_declarations(const SyntaxTree& tree,
                                                const RangeContext& context) {
  std::vector<std::string> texts;
  for (std::vector<CXCursor> scope : context.scopes) {
    std::erase_if(scope, [](CXCursor declaration) {
      return declaration.kind == CXCursor_VarDecl ||
             Type::from_clang(clang_getCursorType(declaration)).has_run_time_size();
    });
    if (!scope.empty()) texts.emplace_back("{");
    for (const CXCursor declaration : scope) {
      const SourceRange extent = get_range(declaration);
      const auto encloses = [&](CXCursor other) {
        return get_range(other).contains(extent.start) && get_range(other).end > extent.end;
      };
      if (std::ranges::any_of(scope, encloses)) continue;
      const bool is_unnamed =
          declaration.kind != CXCursor_EnumDecl && clang_Cursor_isAnonymous(declaration) != 0;
      texts.push_back(is_unnamed ? fmt::format("typedef {} {};", tree.get_text(extent),
                                               get_record_name(declaration))
                                 : tree.get_text(extent) + ';');
    }
  }
  return texts;
}

}  // namespace offramp::pragmas
