#include "frontends/pragmas/translator/variables.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "frontends/pragmas/translator/member_functions.hpp"

namespace offramp::pragmas {
namespace {

using Kind = Type::Kind;

CXCursor get_declaration(CXCursor reference) {
  return clang_getCanonicalCursor(clang_getCursorReferenced(reference));
}

bool is_local(CXCursor declaration) {
  return is_function(clang_getCursorLexicalParent(declaration));
}

bool has_static_storage(CXCursor declaration) {
  return clang_Cursor_hasVarDeclGlobalStorage(declaration) == 1;
}

CXEvalResultKind get_constant_kind(CXCursor declaration) {
  const std::unique_ptr<void, void (*)(CXEvalResult)> value{clang_Cursor_Evaluate(declaration),
                                                            clang_EvalResult_dispose};
  return declaration.kind == CXCursor_VarDecl && value ? clang_EvalResult_getKind(value.get())
                                                       : CXEval_UnExposed;
}

/// `Class<T>::name`, which libclang cannot look up.
bool is_dependent_static(const std::string& name) { return name.contains(">::"); }

class VariableFinder {
 public:
  VariableFinder(Site& site, const NameResolver& names, const SyntaxTree& tree,
                 const Language& language)
      : site_{site}, names_{names}, tree_{tree}, language_{language}, uses_{names.find_uses()} {}

  const std::vector<Use>& get_uses() const { return uses_; }

  void add_clause(const Clause& clause) {
    for (const Reference* reference : {&clause.get_device_side(), &clause.get_host_side()}) {
      if (!is_variable(get_declaration(names_.find_reference(reference->variable))) &&
          !is_dependent_static(reference->variable)) {
        throw SourceError{
            site_.get_pragma(),
            "'{}' is not a variable in this scope; a clause names variables that are declared "
            "before the pragma. Copy a member of a template's base class to a variable first",
            reference->variable};
      }
    }
    const CXCursor reference = names_.find_reference(clause.get_device_side().variable);
    const bool can_be_rebound = !clause.get_device_side().variable.contains("::");
    if (is_same_in_worker(reference, can_be_rebound) && !clause.into) return;
    add_item(clause, find_or_add_variable(clause.get_device_side().variable, reference),
             site_.get_pragma());
  }

  void add_use(const Use& use) {
    const Token& location = use.token != nullptr ? *use.token : site_.get_pragma();
    const CXCursor declaration = get_declaration(use.reference);
    const bool is_method =
        declaration.kind == CXCursor_CXXMethod && clang_CXXMethod_isStatic(declaration) == 0;
    if (!is_method && (!is_variable(declaration) || is_in_standard_library(declaration))) return;
    if (use.token != nullptr && use.token[-1] == "->" && use.token[-2] == "this") {
      site_.redundant_tokens.insert(site_.redundant_tokens.end(), {use.token - 2, use.token - 1});
    }
    if (is_method) {
      if (use.token == nullptr || use.name.contains(':') || may_use_this(declaration, tree_))
        throw_uses_this(location);
      return site_.method_calls.push_back(use.token);
    }
    const bool is_scalar = Type::from_cursor(use.reference).is_scalar() ||
                           clang_getCursorType(declaration).kind == CXType_LValueReference;
    const bool can_be_rebound = use.name.find_first_of(":.>") == std::string::npos;
    if (is_same_in_worker(use.reference, is_scalar && can_be_rebound) || add_constant(use)) return;

    const std::size_t index = find_or_add_variable(use.name, use.reference);
    Variable& variable = site_.variables[index];
    variable.is_used = true;
    if (use.token != nullptr) variable.uses.push_back(use.token);
    variable.is_private_in_openmp |=
        use.token == nullptr && use.openmp_clause != "shared" && use.openmp_clause != "aligned";
    if (is_named(index, variable.name)) return;
    if (use.openmp_clause == "private" && variable.type.kind == Kind::pointer) {
      return add_item({{variable.name, variable.name}}, index, location);
    }

    // If clauses name members, the struct is not transferred as a whole.
    const bool is_memberwise = std::ranges::contains(site_.items, index, &Item::variable) ||
                               (variable.type.contains_pointers() && use.member_path != use.name);
    const std::string name = is_memberwise ? use.member_path : variable.name;
    if (is_memberwise && name == use.name) {
      throw SourceError{location,
                        "clauses name only members of '{0}', but the statement uses all of it; "
                        "name every member that is needed, and add nocopy({0})",
                        name};
    }
    if (is_memberwise && is_named(index, name)) return;
    add_item({{variable.name, name}, true, true}, index, location,
             is_memberwise ? Type::from_cursor(names_.find_reference(name)) : variable.type);
  }

  void check_statement() const {
    if (const Token* token = names_.find_first_return()) {
      throw SourceError{*token,
                        "an offloaded block cannot return from its function; set a variable, and "
                        "return after the block"};
    }
    for (const Token& token : site_.get_statement()) {
      if (language_.is_cxx && token == "this" &&
          !std::ranges::contains(site_.redundant_tokens, &token))
        throw_uses_this(token);
    }
  }

 private:
  [[noreturn]] static void throw_uses_this(const Token& location) {
    throw SourceError{location,
                      "'this' is not available on the device; in an offloaded block use its data "
                      "members by name, and call only those member functions that this file "
                      "defines without any use of data members"};
  }

  /// True for a global constant. In C++ its value may be computed from input, so with
  /// `prefers_copy` one that is not known at compile time is copied.
  bool is_same_in_worker(CXCursor reference, bool prefers_copy) const {
    const Type type = Type::from_cursor(reference);
    const CXCursor declaration = get_declaration(reference);
    if (!has_static_storage(declaration) || is_local(declaration) || !type.is_const() ||
        type.kind == Kind::pointer)
      return false;
    const CXEvalResultKind value = get_constant_kind(declaration);
    return !language_.is_cxx || !prefers_copy || value == CXEval_Int || value == CXEval_Float ||
           is_constexpr(declaration);
  }

  bool is_constexpr(CXCursor declaration) const {
    return tree_.get_text({get_range(declaration).start, get_offset(declaration)})
        .contains("constexpr");
  }

  bool add_constant(const Use& use) {
    const CXCursor declaration = get_declaration(use.reference);
    const Type type = Type::from_cursor(use.reference);
    if (!language_.is_cxx || !type.is_const() || type.kind == Kind::array ||
        declaration.kind != CXCursor_VarDecl)
      return false;
    if (!is_constexpr(declaration) && get_constant_kind(declaration) != CXEval_Int) return false;
    if (!std::ranges::contains(site_.constants, use.name, &Constant::name))
      site_.constants.push_back({use.name, is_constexpr(declaration)});
    return true;
  }

  std::size_t find_or_add_variable(const std::string& name, CXCursor reference) {
    const CXCursor declaration = get_declaration(reference);
    for (std::size_t index = 0; const Variable& variable : site_.variables) {
      if (is_dependent_static(name) ? variable.name == name
                                    : clang_equalCursors(variable.declaration, declaration) != 0)
        return index;
      if (variable.name == name) {
        throw SourceError{site_.get_pragma(),
                          "'{}' is both a member and another variable here; rename one of them",
                          name};
      }
      ++index;
    }
    if (clang_getCursorTLSKind(declaration) != CXTLS_None) {
      throw SourceError{
          site_.get_pragma(),
          "'{}' is thread-local, so it has no device storage; copy it to an ordinary variable",
          name};
    }
    const Type type = Type::from_cursor(reference);
    const bool is_static =
        (has_static_storage(declaration) || is_dependent_static(name)) && !type.is_const();
    const bool is_bound =
        !is_static || (!language_.is_cxx && is_local(clang_getCursorReferenced(reference)));
    site_.variables.push_back({name, declaration, type, is_static, is_bound});
    return site_.variables.size() - 1;
  }

  /// Whether an existing item covers `name`.
  bool is_named(std::size_t variable, const std::string& name) const {
    return std::ranges::any_of(site_.items, [&](const Item& item) {
      const Reference& named = item.clause.get_device_side();
      return item.variable == variable && (named.name == named.variable || name == named.name ||
                                           name.starts_with(named.name + '.'));
    });
  }

  void add_item(const Clause& clause, std::size_t variable, const Token& location,
                std::optional<Type> known_type = {}) {
    const auto get_type = [&](const Reference& reference) {
      return known_type ? *known_type : Type::from_cursor(names_.find_reference(reference.name));
    };
    Item item{clause, variable, get_type(clause.get_device_side()),
              get_type(clause.get_host_side())};
    Clause& item_clause = item.clause;
    const bool is_indexed =
        item.device_type.kind != Kind::value && item.device_type.kind != Kind::function_pointer;
    if (!is_indexed) item_clause.length.clear();  // applies to the clause's other variables
    if (item.device_type.kind == Kind::pointer && clause.has_transfer() && !clause.into &&
        clause.length.empty() && is_only_dereferenced(clause.reference.name)) {
      item_clause.length = "1";
    }
    if (!item_clause.length.empty() && item_clause.reference.subscripts.empty())
      item_clause.reference.subscripts = {
          {.count = format_row_count(item_clause.length, item_clause.reference.name,
                                     get_type(item_clause.reference))}};
    check_side(item_clause, item_clause.get_device_side(), item.device_type, location);
    const Type element =
        check_side(item_clause, item_clause.get_host_side(), item.host_type, location);
    const bool is_read_only = element.is_const() || element.kind == Kind::function_pointer ||
                              (item.host_type.kind == Kind::array && item.host_type.is_const());
    if (item_clause.copies_in && is_read_only) item_clause.copies_out = false;
    if (!is_indexed && (item_clause.is_targetptr || item_clause.is_preallocated)) {
      throw SourceError{location,
                        "'{}' is not a pointer, which 'targetptr' and 'preallocated' require",
                        item_clause.get_device_side().name};
    }
    site_.items.push_back(std::move(item));
  }

  /// Intel's default length is 1. It is applied only if that is all that the statement accesses.
  bool is_only_dereferenced(const std::string& name) const {
    auto uses = uses_ | std::views::filter([&](const Use& use) {
                  return use.token != nullptr && use.name == name;
                });
    return !uses.empty() && std::ranges::all_of(uses, [](const Use& use) {
      const Token* token = use.token;
      const bool is_incremented = (token[1] == "+" || token[1] == "-") && token[2] == token[1].text;
      return token[1] == "->" ||
             (token[-1] == "*" && token[-2] != "&" && token[1] != "[" && !is_incremented);
    });
  }

  /// For an array of arrays, `length` may be the row count or the total element count. For a
  /// pointer to variable-length rows it is the latter, as with Intel's compiler.
  static std::string format_row_count(const std::string& length, const std::string& name,
                                      Type type) {
    const bool has_variable_rows = type.kind == Kind::pointer && type.has_run_time_size();
    if (type.get_element().kind != Kind::array ||
        (!has_variable_rows && (type.kind != Kind::array || !type.has_size())))
      return length;
    std::string element = name + "[0]";
    for (type = type.get_element(); type.kind == Kind::array; type = type.get_element())
      element += "[0]";
    if (has_variable_rows) {
      return fmt::format(
          R"(offramp_count_rows("{2}", (long)({0}), (long)(sizeof({2}[0]) / sizeof({1}))))", length,
          element, name);
    }
    return fmt::format("({0}) * sizeof({1}) == sizeof({2}) ? sizeof({2}) / sizeof({2}[0]) : ({0})",
                       length, element, name);
  }

  /// Returns the type of the copied elements.
  static Type check_side(const Clause& clause, const Reference& reference, Type type,
                         const Token& location) {
    const bool needs_size = type.kind == Kind::pointer || !type.has_size();
    const bool has_size = !reference.subscripts.empty()
                              ? !reference.subscripts[0].count.empty() || !needs_size
                              : !needs_size || !clause.reference.subscripts.empty() ||
                                    (clause.into && !clause.into->subscripts.empty());
    if (clause.has_transfer() && !has_size) {
      throw SourceError{location, "{}", format_length_error(reference.name)};
    }
    if (reference.subscripts.size() > 6)
      throw SourceError{location, "'{}' has {} subscripts; the maximum is 6, so omit the last ones",
                        reference.name, reference.subscripts.size()};
    for (std::size_t level = 0;
         level < std::max<std::size_t>(reference.subscripts.size(), needs_size ? 1 : 0); ++level) {
      if (type.kind == Kind::dependent) break;
      if (type.kind != Kind::array && (level > 0 || type.kind != Kind::pointer)) {
        throw SourceError{location,
                          "'{}' subscripts a value that is not an array; copy a pointer that is an "
                          "array element to a variable first",
                          reference.name};
      }
      type = type.get_element();
    }
    if (clause.has_transfer() && type.contains_pointers() &&
        (type.kind != Kind::function_pointer || !clause.copies_in ||
         !reference.subscripts.empty())) {
      throw SourceError{
          location, "{}",
          format_copy_error(reference.name,
                            fmt::format("'{}' is or contains a pointer", type.get_spelling()))};
    }
    return type;
  }

  Site& site_;
  const NameResolver& names_;
  const SyntaxTree& tree_;
  const Language& language_;
  const std::vector<Use> uses_;
};

}  // namespace

void find_variables(Site& site, const NameResolver& names, const SyntaxTree& tree,
                    const Language& language) {
  if (names.get_context().scopes.empty())
    throw SourceError{
        site.get_pragma(),
        "this pragma is outside any function; move it to where a statement is allowed"};
  VariableFinder finder{site, names, tree, language};
  for (const Clause& clause : site.directive.clauses) finder.add_clause(clause);
  for (const Use& use : finder.get_uses()) finder.add_use(use);
  finder.check_statement();
  site.block = names.get_context().block.value();
  if (!language.is_cxx) site.declarations = get_local_declarations(tree, names.get_context());
}

void mark_persistent(std::span<Site> sites) {
  std::set<std::size_t> persistent;
  for (const Site& site : sites) {
    for (const auto& [clause, variable, device_type, host_type] : site.items) {
      const bool outlives_offload =
          !clause.alloc_if.empty() || !clause.free_if.empty() || clause.into;
      if (!clause.has_transfer() || clause.is_preallocated ||
          (outlives_offload && device_type.kind != Kind::pointer)) {
        persistent.insert(get_offset(site.variables[variable].declaration));
      }
    }
  }
  for (Site& site : sites) {
    for (Variable& variable : site.variables)
      variable.is_persistent =
          !variable.is_static && persistent.contains(get_offset(variable.declaration));
  }
}

}  // namespace offramp::pragmas
