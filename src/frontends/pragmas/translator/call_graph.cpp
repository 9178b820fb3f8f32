#include "frontends/pragmas/translator/call_graph.hpp"

#include <optional>

#include "frontends/pragmas/translator/types.hpp"

namespace offramp::pragmas {
namespace {

/// Represents every address-taken function; the callee of all indirect calls.
constexpr const char* any_function = "*";

std::string get_name(CXCursor cursor) {
  const std::string name = consume_string(clang_getCursorSpelling(cursor));
  return cursor.kind == CXCursor_Constructor || cursor.kind == CXCursor_Destructor
             ? consume_string(clang_getCursorSpelling(clang_getCursorSemanticParent(cursor)))
             : name;
}

std::optional<std::string> get_qualified_name(CXCursor declaration) {
  std::string name;
  for (CXCursor scope = declaration; scope.kind != CXCursor_TranslationUnit;
       scope = clang_getCursorSemanticParent(scope)) {
    const bool is_class = scope.kind == CXCursor_StructDecl || scope.kind == CXCursor_ClassDecl;
    const bool is_transparent =
        scope.kind == CXCursor_LinkageSpec || clang_Cursor_isAnonymous(scope) != 0;
    if (is_transparent && !is_class) continue;
    const CX_CXXAccessSpecifier access = clang_getCXXAccessSpecifier(scope);
    if (access == CX_CXXPrivate || access == CX_CXXProtected || is_transparent ||
        clang_Cursor_isNull(clang_getSpecializedCursorTemplate(scope)) == 0 ||
        (!is_class && scope.kind != CXCursor_Namespace && scope.kind != CXCursor_VarDecl)) {
      return std::nullopt;
    }
    name.insert(0, get_name(scope) + (name.empty() ? "" : "::"));
  }
  return name;
}

}  // namespace

void ReachableSet::add_global(CXCursor declaration) {
  if (declaration.kind != CXCursor_VarDecl || clang_isInvalidDeclaration(declaration) != 0 ||
      clang_getCursorTLSKind(declaration) != CXTLS_None || is_in_standard_library(declaration)) {
    return;
  }
  const CXCursor definition = clang_getCursorDefinition(declaration);
  const CXType declared_type =
      clang_getCursorType(clang_Cursor_isNull(definition) != 0 ? declaration : definition);
  const Type type = Type::from_clang(declared_type);
  const auto name = get_qualified_name(declaration);
  const CXCursorKind scope = clang_getCursorSemanticParent(declaration).kind;
  const bool is_member = scope == CXCursor_StructDecl || scope == CXCursor_ClassDecl ||
                         scope == CXCursor_ClassTemplate;
  if (!name && is_member && !type.is_const() && clang_isConstQualifiedType(declared_type) == 0)
    inaccessible_members.insert(get_name(declaration));
  if (!name || type.is_const() || !type.has_size() || type.kind == Type::Kind::dependent ||
      clang_getCanonicalType(declared_type).kind == CXType_LValueReference) {
    return;
  }
  globals[*name] = !type.contains_pointers();
}

CallGraph::CallGraph(const SyntaxTree& tree) : tree_{tree} {
  functions_[any_function].callees = {"operator()"};
  add_functions(tree.get_root());
}

void CallGraph::add_functions(CXCursor scope) {
  std::set<std::string>& address_taken = functions_[any_function].callees;
  for (const CXCursor child : get_children(scope)) {
    if (is_in_standard_library(child)) continue;
    if (is_function(child) && clang_isCursorDefinition(child) != 0) {
      add_uses(child, functions_[get_name(child)], &address_taken);
      if (clang_getCursorLinkage(child) == CXLinkage_Internal)
        static_names_.insert(get_name(child));
    } else if (child.kind == CXCursor_VarDecl) {  // a table of functions, or a lambda
      declared_.add_global(child);
      ReachableSet ignored;
      add_uses(child, ignored, &address_taken);
      functions_[any_function].callees.insert_range(ignored.callees);
    } else if (clang_isDeclaration(child.kind) != 0) {
      add_functions(child);
    }
  }
}

void CallGraph::add_uses(CXCursor parent, ReachableSet& uses,
                         std::set<std::string>* address_taken) const {
  for (const CXCursor child : get_children(parent)) {
    const CXCursor target = clang_getCursorReferenced(child);
    const bool is_reference =
        child.kind == CXCursor_DeclRefExpr || child.kind == CXCursor_MemberRefExpr;
    if (is_reference) uses.add_global(target);
    if (child.kind == CXCursor_DeclRefExpr && clang_isInvalid(target.kind) != 0) {
      const std::string text = tree_.get_text(get_range(child));  // such as Class<T>::member
      const std::string member = text.substr(text.find_last_of(": ") + 1);
      if (declared_.inaccessible_members.contains(member)) uses.inaccessible_members.insert(member);
    }
    if (child.kind == CXCursor_OverloadedDeclRef) uses.callees.insert(get_name(child));
    if (child.kind == CXCursor_CallExpr && !is_function(target)) uses.callees.insert(any_function);
    if ((is_reference || child.kind == CXCursor_CallExpr) && is_function(target) &&
        !is_in_standard_library(target)) {
      uses.callees.insert(get_name(target));
      if (is_reference && address_taken != nullptr && !tree_.is_followed_by(child, '('))
        address_taken->insert(get_name(target));
    }
    add_uses(child, uses, address_taken);
  }
}

ReachableSet CallGraph::compute_closure(ReachableSet uses) const {
  std::vector<std::string> pending{std::from_range, uses.callees};
  while (!pending.empty()) {
    const auto function = functions_.find(pending.back());
    pending.pop_back();
    if (function == functions_.end()) continue;
    uses.globals.insert_range(function->second.globals);
    uses.inaccessible_members.insert_range(function->second.inaccessible_members);
    for (const std::string& callee : function->second.callees) {
      if (uses.callees.insert(callee).second) pending.push_back(callee);
    }
  }
  std::erase_if(uses.callees, [&](const std::string& name) {
    return static_names_.contains(name) || name.starts_with("__builtin_") || name.contains('"');
  });
  return uses;
}

ReachableSet CallGraph::find_reachable(CXCursor block) const {
  ReachableSet uses;
  add_uses(block, uses, nullptr);
  return compute_closure(uses);
}

std::map<std::string, ReachableSet> CallGraph::find_exported_functions() const {
  std::map<std::string, ReachableSet> exported;
  for (const auto& [name, uses] : functions_) {
    if (static_names_.contains(name) || name == "main" || name.contains('"')) continue;
    ReachableSet reach = compute_closure(uses);
    if (!reach.is_empty()) exported[name] = std::move(reach);
  }
  return exported;
}

}  // namespace offramp::pragmas
