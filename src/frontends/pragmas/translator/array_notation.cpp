#include "frontends/pragmas/translator/array_notation.hpp"

#include "frontends/pragmas/translator/edits.hpp"

namespace offramp::pragmas {
namespace {

bool starts_statement(Tokens tokens, std::size_t i) {
  const Token& previous = tokens[i - 1];
  return previous.kind == Token::Kind::pragma || previous.kind == Token::Kind::definition ||
         previous == ";" || previous == "{" || previous == "}" || previous == ")" ||
         previous == "else";
}

/// Returns the start, the count and any stride if `tokens[open]` opens a section.
std::vector<Tokens> parse_section(Tokens tokens, std::size_t open) {
  if (tokens[open] != "[" || tokens[open - 1] == "[") return {};  // [[using gnu: ...]]
  const std::vector<Tokens> parts =
      split_tokens(tokens.subspan(open + 1, skip_group(tokens, open) - open - 2), ":");
  return parts.size() > 1 ? parts : std::vector<Tokens>{};
}

[[noreturn]] void throw_unsupported(const Token& location) {
  throw SourceError{location,
                    "Cilk array notation is supported only for one dimension, in assignments such "
                    "as 'a[start:count:stride] += b[:];' and in __sec_reduce_add; write a loop"};
}

/// Returns the first index of the array expression, such as `s.rows[i]`, that ends before `open`.
std::size_t find_array_start(Tokens tokens, std::size_t open) {
  std::size_t first = open - 1;
  for (int depth = 0; first > 2; --first) {
    depth += tokens[first] == "]" ? 1 : tokens[first] == "[" ? -1 : 0;
    if (depth > 0 || tokens[first] == "[") continue;
    if (tokens[first - 1] != "." && tokens[first - 1] != "->") break;
    --first;
  }
  return first;
}

/// Replaces each section in [first, end) with its element `offramp_i`. Returns their `[` indices.
std::vector<std::size_t> index_sections(Tokens tokens, std::size_t first, std::size_t end,
                                        Edits& edits) {
  std::vector<std::size_t> sections;
  for (std::size_t i = first; i < end; ++i) {
    if (tokens[i].text.starts_with("__sec_")) throw_unsupported(tokens[i]);
    const std::vector<Tokens> parts = parse_section(tokens, i);
    if (parts.empty()) continue;
    const std::size_t next = skip_group(tokens, i);
    if (parts.size() > 3 || parts[0].empty() != parts[1].empty() ||
        !parse_section(tokens, next).empty())
      throw_unsupported(tokens[i]);
    edits.replace(
        tokens[i].offset, tokens[next - 1].get_end(),
        fmt::format("[({}) + offramp_i * ({})]", parts[0].empty() ? "0" : get_text(parts[0]),
                    parts.size() > 2 ? get_text(parts[2]) : "1"));
    sections.push_back(i);
  }
  return sections;
}

/// Returns the head of a loop over the section at `open`.
std::string format_loop(Tokens tokens, std::size_t open, const Language& language) {
  const std::size_t first = find_array_start(tokens, open);
  const std::string array = get_text(tokens.subspan(first, open - first));
  std::string count = get_text(parse_section(tokens, open)[1]);
  std::string check;
  if (count.empty()) {
    count = fmt::format("sizeof({0}) / sizeof({0}[0])", array);
    check = fmt::format(
        R"({0}(!{1}(const __typeof__({2}), const __typeof__(&{2}[0])), "[:] needs an array; )"
        R"(for a pointer, write [start:count]"); )",
        language.is_cxx ? "static_assert" : "__extension__ _Static_assert",
        language.is_cxx ? "__is_same" : "__builtin_types_compatible_p", array);
  }
  return fmt::format("{}for (offramp_i = 0; offramp_i < (long)({}); ++offramp_i) ",
                     language.has_static_assert() ? check : "", count);
}

/// Requires a section at `open`. Returns the index after the statement.
std::size_t lower_assignment(Tokens tokens, std::size_t open, const Language& language,
                             Edits& edits) {
  const std::size_t first = find_array_start(tokens, open);
  const std::size_t after_target = skip_group(tokens, open);
  if (!tokens[first].is_word() || !starts_statement(tokens, first) ||
      after_target + 1 >= tokens.size())
    throw_unsupported(tokens[first]);
  const bool is_compound = std::string_view{"+-*/%&|^"}.contains(tokens[after_target].text);
  const std::size_t equals = after_target + (is_compound ? 1 : 0);
  if (tokens[equals] != "=") throw_unsupported(tokens[first]);
  const std::size_t end = skip_statement(tokens, first);
  const std::string loop = format_loop(tokens, open, language);
  if (index_sections(tokens, open, end, edits).size() > 1) {
    edits.insert(tokens[first].offset, "{ long offramp_i; " + loop);
    edits.insert(tokens[end - 1].get_end(), " }");
    return end;
  }

  // A scalar is evaluated once. `a[:] *= 0.5` must not convert it to an integer element type.
  const std::string type =
      !is_compound ? fmt::format("__typeof__({}[0])", get_text(tokens.subspan(first, open - first)))
      : language.is_cxx ? "auto"
                        : "__extension__ __auto_type";
  const std::string target = edits.apply(tokens[first].offset, tokens[equals].get_end());
  edits.replace(tokens[first].offset, tokens[equals].get_end(),
                fmt::format("{{ long offramp_i; {} offramp_value =", type));
  edits.insert(tokens[end - 1].get_end(), fmt::format(" {}{} offramp_value; }}", loop, target));
  return end;
}

std::string lower_sum_reductions(const std::string& text, const Language& language) {
  if (!text.contains("__sec_reduce_add")) return text;
  const std::vector<Token> tokens = tokenize(text);
  Edits edits{text};
  for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
    if (tokens[i] != "__sec_reduce_add" || tokens[i + 1] != "(") continue;
    const std::size_t close = skip_group(tokens, i + 1) - 1;
    const std::vector<std::size_t> sections = index_sections(tokens, i + 1, close, edits);
    if (sections.empty()) throw_unsupported(tokens[i]);
    edits.replace(
        tokens[i].offset, tokens[close].get_end(),
        fmt::format("(__extension__({{ long offramp_i = 0; __typeof__({0} + 0) "
                    "offramp_sum = 0; {1}offramp_sum += {0}; offramp_sum; }})){2}",
                    edits.apply(tokens[i + 1].offset, tokens[close].get_end()),
                    format_loop(tokens, sections[0], language), tokens[close].format_marker()));
    i = close;
  }
  return edits.apply();
}

}  // namespace

std::string lower_array_notation(const std::string& original, const Language& language) {
  const std::string text = lower_sum_reductions(original, language);
  const std::vector<Token> tokens = tokenize(text);
  Edits edits{text};
  for (std::size_t i = 2; i < tokens.size(); ++i) {
    if (!parse_section(tokens, i).empty()) i = lower_assignment(tokens, i, language, edits);
  }
  return edits.apply();
}

}  // namespace offramp::pragmas
