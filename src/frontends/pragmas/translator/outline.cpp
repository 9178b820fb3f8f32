#include "frontends/pragmas/translator/outline.hpp"

namespace offramp::pragmas {
namespace {

// A scalar or small struct is copied to a local, as OpenMP clauses and the optimizer require.
// Others are accessed in place, unless C's lack of references would change OpenMP semantics.
class Binding {
 public:
  Binding(const Variable& variable, std::size_t index, const Language& language,
          std::vector<std::string>& extents)
      : variable_{variable},
        is_cxx_{language.is_cxx},
        address_{fmt::format("offramp_at[{}]", index)},
        type_{is_cxx_ && !variable.type.has_run_time_size()
                  ? fmt::format("__typeof__({})", variable.name)
                  : variable.type.format_name(variable.name, extents)} {}

  void write_declaration(CodeWriter& code, Edits& edits) const {
    const std::string& name = variable_.name;
    if (!is_in_place()) {
      code.add_line("{0} {1} = *(__typeof__({1})*){2};", type_, name, address_);
    } else if (is_cxx_) {
      code.add_line("{0}& {1} = *(__typeof__({1})*){2};", type_, name, address_);
    } else if (variable_.is_private_in_openmp) {
      code.add_line("{0} {1}; __builtin_memcpy((void*)&{1}, {2}, sizeof {1});", type_, name,
                    address_);
    } else {
      code.add_line("{}* {} = {};", type_, name, address_);
      for (const Token* use : variable_.uses) edits.replace(*use, fmt::format("(*{})", name));
    }
  }

  void write_store(CodeWriter& code) const {
    if (variable_.type.is_const()) return;
    if (!is_in_place()) {
      code.add_line(
          "{{ __typeof__({0}) offramp_last = {0}; __builtin_memcpy({1}, (void*)&offramp_last, "
          "sizeof {0}); }}",
          variable_.name, address_);
    } else if (!is_cxx_ && variable_.is_private_in_openmp) {
      code.add_line("__builtin_memcpy({1}, &{0}, sizeof {0});", variable_.name, address_);
    }
  }

 private:
  bool is_in_place() const { return variable_.type.is_accessed_in_place(); }

  const Variable& variable_;
  bool is_cxx_;
  std::string address_;
  std::string type_;
};

}  // namespace

std::vector<std::string> write_block(const Site& site, const std::string& name,
                                     const Language& language, Edits edits, CodeWriter& code) {
  std::vector<std::string> extents;
  std::vector<Binding> bindings;
  for (std::size_t i = 0; i < site.variables.size(); ++i) {
    const Variable& variable = site.variables[i];
    if (variable.is_bound && variable.is_used)
      bindings.emplace_back(variable, i, language, extents);
  }

  code.add_line("static void {}(void** offramp_at) {{", name);
  for (std::size_t i = 0; i < extents.size(); ++i) {
    code.add_line("long {} = *(long*)offramp_at[{}];", get_extent_name(i),
                  site.variables.size() + i);
  }
  for (const std::string& declaration : site.declarations) code.add_line("{}", declaration);
  for (const auto& [constant, is_constexpr] : site.constants) {
    code.add_line("{0} __typeof__({1}) offramp_{1} = {1}, {1} = offramp_{1};",
                  is_constexpr ? "constexpr" : "const", constant);
  }
  for (const Binding& binding : bindings) binding.write_declaration(code, edits);
  for (const Token* token : site.redundant_tokens) edits.replace(*token, "");
  for (const Token* token : site.method_calls)  // any address serves, because it is not read
    edits.replace(*token, fmt::format("((offramp_class*)(void*)&offramp_at)->{}", token->text));
  code.add_line("{{");
  code.add_text(site.get_pragma().format_marker() +
                edits.apply(site.get_pragma().get_end(), site.tokens.back().get_end()));
  code.add_line("}}");
  for (const Binding& binding : bindings) binding.write_store(code);
  for (const std::string& declaration : site.declarations) {
    if (declaration == "{") code.add_line("}}");
  }
  code.add_line("}}");
  return extents;
}

}  // namespace offramp::pragmas
