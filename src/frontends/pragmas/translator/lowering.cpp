#include "frontends/pragmas/translator/lowering.hpp"

#include <algorithm>
#include <cctype>

namespace offramp::pragmas {
namespace {

using Kind = Type::Kind;

std::string format_cast(std::string_view type, const std::string& expression) {
  const bool is_literal = std::ranges::all_of(
      expression, [](unsigned char character) { return std::isdigit(character) != 0; });
  return is_literal ? expression : fmt::format("({})({})", type, expression);
}

std::string format_boolean(const std::string& expression, bool default_value) {
  if (expression.empty()) return default_value ? "1" : "0";
  return expression == "0" || expression == "1" ? expression
                                                : fmt::format("({}) ? 1 : 0", expression);
}

std::string format_flags(std::initializer_list<std::pair<bool, std::string>> flags) {
  std::string text;
  for (const auto& [is_set, flag] : flags)
    text += !is_set ? "" : text.empty() ? flag : " | " + flag;
  return text.empty() ? "0" : text;
}

std::string format_pointer_trait(const std::string& name) {
  return fmt::format("offramp_is_pointer<const __typeof__({})>::value", name);
}

bool is_indexed(const Clause& clause, const Type& type) {
  const bool has_section =
      !clause.get_device_side().subscripts.empty() || !clause.get_host_side().subscripts.empty();
  return type.kind == Kind::pointer || type.kind == Kind::array ||
         (type.kind == Kind::dependent && has_section);
}

std::string format_section(const Clause& clause, const std::string& name,
                           const std::vector<Subscript>& subscripts, const Type& type) {
  const bool uses_peer_size =
      clause.into && (!clause.reference.subscripts.empty() || !clause.into->subscripts.empty());
  const std::string bytes =
      type.kind == Kind::array && type.has_size() ? fmt::format("sizeof({})", name) : "0";
  if (subscripts.empty() && is_indexed(clause, type) && (uses_peer_size || bytes == "0")) {
    return fmt::format("{{{}, {}, 0}}", name, bytes);
  }
  if (subscripts.empty() && type.kind == Kind::dependent) {
    return fmt::format(
        "{{{1} ? *(void**)&{0} : (void*)&{0}, 0, {1} ? 0 : 1, {{{{0, 1, 1, sizeof({0})}}}}}}", name,
        format_pointer_trait(name));
  }
  if (subscripts.empty())
    return fmt::format("{{&{0}, sizeof({0}), 1, {{{{0, 1, 1, sizeof({0})}}}}}}", name);
  std::string axes;
  for (std::string level = name; const auto& [start, count, step] : subscripts) {
    const bool is_untyped = type.kind == Kind::pointer && !type.get_element().has_size();
    const std::string stride = is_untyped ? "1" : fmt::format("(long)sizeof({}[0])", level);
    axes +=
        fmt::format("{}{{{}, {}, {}, {}}}", axes.empty() ? "" : ", ", format_cast("long", start),
                    count.empty() ? fmt::format("(long)sizeof({}) / {}", level, stride)
                                  : format_cast("long", count),
                    format_cast("long", step), stride);
    level += "[0]";
  }
  return fmt::format("{{{}, {}, {}, {{{}}}}}", name, bytes, subscripts.size(), axes);
}

// In a template, only GCC knows the types.
void write_checks(const Site& site, CodeWriter& code) {
  const auto add_assertion = [&](const std::string& condition, const std::string& message) {
    code.add_line("static_assert({}, {});", condition, '"' + message + '"');
  };
  for (const auto& [clause, index, type, host_type] : site.items) {
    const std::string& name = clause.get_device_side().name;
    const bool has_elements = is_indexed(clause, type);
    if (clause.has_transfer() && type.kind == Kind::dependent && !has_elements) {
      add_assertion('!' + format_pointer_trait(name), format_length_error(name));
    }
    const bool is_copied = has_elements ? clause.has_transfer() && type.get_element().has_size() &&
                                              !type.has_run_time_size()
                                        : clause.has_transfer() || site.variables[index].is_bound;
    if (is_copied) {
      add_assertion(
          fmt::format("__is_trivially_copyable(__typeof__({}{}))", name, has_elements ? "[0]" : ""),
          format_copy_error(name, "its type is not trivially copyable"));
    }
  }
}

void write_variables(const Site& site, const std::vector<std::string>& extents, CodeWriter& code) {
  for (std::size_t i = 0; i < extents.size(); ++i)
    code.add_line("const long {} = {};", get_extent_name(i), extents[i]);
  code.add_line("const offramp_variable offramp_variables[] = {{");
  for (const Variable& variable : site.variables) {
    code.add_line("{{&{}, {}, {}}},", variable.name,
                  !variable.type.has_size()             ? "0"
                  : variable.type.kind == Kind::pointer ? "sizeof(void*)"
                                                        : fmt::format("sizeof({})", variable.name),
                  format_flags({{variable.is_static, "OFFRAMP_IS_STATIC"},
                                {variable.is_persistent, "OFFRAMP_IS_PERSISTENT"},
                                {variable.type.is_accessed_in_place(), "OFFRAMP_IS_IN_PLACE"}}));
  }
  for (std::size_t i = 0; i < extents.size(); ++i)
    code.add_line("{{&{}, sizeof(long), 0}},", get_extent_name(i));
  code.add_line("}};");
}

void write_items(const std::vector<Item>& items, CodeWriter& code) {
  code.add_line("const offramp_section offramp_sections[] = {{");
  for (const auto& [clause, variable, device_type, host_type] : items) {
    const Reference& device_side = clause.get_device_side();
    code.add_line("{},",
                  format_section(clause, device_side.name, device_side.subscripts, device_type));
    if (clause.into)
      code.add_line("{},", format_section(clause, clause.get_host_side().name,
                                          clause.get_host_side().subscripts, host_type));
    if (!clause.alloc.empty())
      code.add_line("{},", format_section(clause, device_side.name, clause.alloc, device_type));
  }
  code.add_line("}};");

  code.add_line("const offramp_item offramp_items[] = {{");
  for (std::size_t sections = 0; const auto& [clause, variable, type, host_type] : items) {
    const auto next_section = [&] { return fmt::format("offramp_sections + {}", sections++); };
    const std::string& name = clause.get_device_side().name;
    const std::string device = next_section();
    code.add_line(R"({{.name = "{0}", .variable = {1}, .address = &{0},)", name, variable);
    code.add_line(
        " .traits = {},",
        format_flags({{clause.copies_in, "OFFRAMP_COPY_IN"},
                      {clause.copies_out, "OFFRAMP_COPY_OUT"},
                      {type.kind == Kind::pointer, "OFFRAMP_IS_POINTER"},
                      {type.kind == Kind::dependent, format_pointer_trait(name)},
                      {type.kind == Kind::function_pointer, "OFFRAMP_IS_FUNCTION_POINTER"},
                      {clause.is_targetptr, "OFFRAMP_TARGETPTR"},
                      {clause.is_preallocated, "OFFRAMP_PREALLOCATED"},
                      {!clause.alloc_if.empty(), "OFFRAMP_HAS_ALLOC_IF"}}));
    code.add_line(" .alloc_if = {}, .free_if = {}, .align = {},",
                  format_boolean(clause.alloc_if, clause.has_transfer()),
                  format_boolean(clause.free_if, clause.has_transfer()),
                  clause.align.empty() ? "0" : format_cast("long", clause.align));
    const std::string host = clause.into ? next_section() : device;
    code.add_line(" .device = {}, .host = {}, .alloc = {}}},", device, host,
                  clause.alloc.empty() ? "0" : next_section());
  }
  code.add_line("}};");
}

}  // namespace

void write_call(const Site& site, const std::string& block, const std::vector<std::string>& extents,
                const Language& language, CodeWriter& code) {
  const Directive& directive = site.directive;
  if (language.is_cxx && language.has_static_assert()) write_checks(site, code);
  std::vector<Item> items = site.items;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const Type scalar{.kind = Kind::value};
    items.push_back({{{get_extent_name(i), get_extent_name(i)}, true},
                     site.variables.size() + i,
                     scalar,
                     scalar});
  }
  if (!items.empty()) {
    write_variables(site, extents, code);
    write_items(items, code);
  }

  std::string tags;
  for (const std::string& tag : directive.waits) tags += format_cast("unsigned long", tag) + ", ";
  if (!directive.signal.empty()) tags += format_cast("unsigned long", directive.signal);
  if (!tags.empty()) code.add_line("const unsigned long offramp_tags[] = {{{}}};", tags);

  code.add_line("const offramp_pragma offramp_this = {{");
  code.add_line(".file = {}, .line = {}, .target = {},", site.get_pragma().file,
                site.get_pragma().line, format_cast("long", directive.target));
  code.add_line(".condition = {}, .is_optional = {:d}, .status = {}, .block = {},",
                format_boolean(directive.condition, true), directive.is_optional,
                directive.status.empty() ? "0" : fmt::format("&({})", directive.status), block);
  code.add_line(".variable_count = {}, .item_count = {}, .wait_count = {},",
                site.variables.size() + extents.size(), items.size(), directive.waits.size());
  code.add_line(".variables = {}, .items = {},", items.empty() ? "0" : "offramp_variables",
                items.empty() ? "0" : "offramp_items");
  code.add_line(
      ".waits = {}, .signal = {},", tags.empty() ? "0" : "offramp_tags",
      directive.signal.empty() ? "0" : fmt::format("offramp_tags + {}", directive.waits.size()));
  code.add_line("}};");
  if (site.reach_function.empty()) return code.add_line("offramp_run_pragma(&offramp_this);");
  code.add_line("offramp_run_pragma_reaching(&offramp_this, {}());", site.reach_function);
}

}  // namespace offramp::pragmas
