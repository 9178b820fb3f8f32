#include "frontends/pragmas/translator/dialect.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace offramp::pragmas {
namespace {

bool is_mic_target(Tokens attribute) {
  return attribute.size() > 2 && attribute[0] == "target" &&
         normalize_text(attribute[2].text) == "mic";
}

/// `specifier` is `__declspec(...)` or `__attribute__((...))`. Returns true if it has target(mic).
bool rewrite_attributes(Tokens specifier, Edits& edits) {
  const std::size_t paren_depth = specifier[0] == "__declspec" ? 1 : 2;
  if (specifier.size() < 1 + (2 * paren_depth)) return false;
  bool has_target = false;
  bool has_changed = paren_depth == 1;
  std::string retained;
  for (std::size_t i = 1 + paren_depth; i < specifier.size() - paren_depth;) {
    const Tokens attribute = specifier.subspan(i, specifier[i + 1] == "(" && specifier[i].is_word()
                                                      ? skip_group(specifier, i + 1) - i
                                                      : 1);
    i += attribute.size();
    has_target |= is_mic_target(attribute);
    has_changed |= has_target || attribute[0] == "align";
    if (is_mic_target(attribute) || attribute[0] == ",") continue;
    retained += fmt::format("{}{}", retained.empty() ? "" : ", ",
                            attribute[0] == "align" ? "aligned" : attribute[0].text);
    for (const Token& token : attribute.subspan(1)) {
      retained +=
          fmt::format("{}{}", (&token - 1)->get_end() == token.offset ? "" : " ", token.text);
    }
  }
  if (!has_changed) return false;
  for (const Token& token : specifier)
    edits.replace(token, "");  // line markers may lie between them
  if (!retained.empty()) edits.replace(specifier[0], fmt::format("__attribute__(({}))", retained));
  return has_target;
}

void check_attribute_pragma(const Token& pragma, int& depth) {
  const std::vector<Token> pragma_tokens = tokenize(pragma.text.substr(1));
  const std::string action = pragma_tokens.size() > 3 ? normalize_text(pragma_tokens[3].text) : "";
  if (action == "target") return;
  depth += action == "push" ? 1 : -1;
  if ((action != "push" && action != "pop") || depth < 0) {
    throw SourceError{pragma,
                      "expected '#pragma offload_attribute(push, target(mic))', followed by "
                      "'#pragma offload_attribute(pop)'"};
  }
}

/// An offload takes its variables' addresses, which C forbids for `register` variables.
bool is_register_hint(Tokens tokens) {
  const auto ends_search = [](const Token& token) {
    return token == ";" || token == "{" || token == "=" || token == "asm" ||
           token.text.starts_with("__asm");
  };
  if (tokens[0] != "register") return false;
  const auto end = std::ranges::find_if(tokens, ends_search);
  return end != tokens.end() && !end->is_word();
}

/// Intel's compiler accepts `linear(i:1, j:2)`, where OpenMP needs a clause for each step. Its
/// `default(none)` exempts constants, as in OpenMP 3.1; that clause is only a check, so it is
/// removed.
void rewrite_openmp_clauses(const Token& pragma, Edits& edits) {
  const std::vector<Token> tokens = tokenize(pragma.text.substr(1), pragma);
  const std::size_t start = pragma.offset + 1;
  for (std::size_t open = 1; open < tokens.size(); open = skip_group(tokens, open)) {
    if (tokens[open] != "(") continue;
    const std::size_t close = skip_group(tokens, open) - 1;
    if (tokens[open - 1] == "default" && tokens[open + 1] == "none") {
      const bool has_comma = close + 1 < tokens.size() && tokens[close + 1] == ",";
      const std::size_t first = open - (!has_comma && tokens[open - 2] == "," ? 2 : 1);
      edits.replace(start + tokens[first].offset,
                    start + tokens[close + (has_comma ? 1 : 0)].get_end(), "");
    }
    if (tokens[open - 1] != "linear") continue;
    const std::vector<Tokens> items =
        split_tokens(Tokens{tokens}.subspan(open + 1, close - open - 1), ",");
    if (std::ranges::any_of(items, [](Tokens item) { return split_tokens(item, ":").size() != 2; }))
      continue;
    for (const Tokens item : std::span{items}.subspan(1)) {
      const std::size_t comma = start + (item.data() - 1)->offset;
      edits.replace(comma, comma + 1, ") linear(");
    }
  }
}

/// Intel's compiler accepts `void main()`, which exits with status 0.
void replace_void_main(Tokens tokens, Edits& edits) {
  if (tokens.size() < 4 || tokens[2] != "(") return;
  edits.replace(tokens[0], "int");
  std::size_t body = skip_group(tokens, 2);
  if (body == tokens.size() || tokens[body] == ";") return;
  while (body + 1 < tokens.size() && tokens[body] != "{") ++body;  // old-style parameters
  const std::size_t end = skip_group(tokens, body);
  for (std::size_t i = body; i < end; ++i) {
    if (tokens[i] == "return" && tokens[i + 1] == ";") edits.replace(tokens[i], "return 0");
    if (tokens[i] != "]") continue;
    const std::size_t lambda_body = tokens[i + 1] == "(" ? skip_group(tokens, i + 1) : i + 1;
    if (tokens[lambda_body] == "{") i = skip_group(tokens, lambda_body) - 1;
  }
}

}  // namespace

bool remove_dialect(Tokens tokens, Edits& edits) {
  bool has_target = false;
  int attribute_depth = 0;
  int brace_depth = 0;
  for (std::size_t i = 0; i + 1 < tokens.size() || (i < tokens.size() && !tokens[i].is_word());
       ++i) {
    const Token& token = tokens[i];
    brace_depth += token == "{" ? 1 : token == "}" ? -1 : 0;
    if (token.text.starts_with("_Cilk_") ||
        (get_pragma_name(token).starts_with("offload") && token.text.contains("_Cilk_"))) {
      throw SourceError{token,
                        "'_Cilk_shared', '_Cilk_offload' and the rest of Cilk are not supported; "
                        "mark variables __attribute__((target(mic))), and transfer them with the "
                        "in and out clauses of '#pragma offload'"};
    }
    if (get_pragma_name(token) == "offload_attribute") {
      check_attribute_pragma(token, attribute_depth);
      has_target = true;
      edits.replace(token, "");
    } else if (get_pragma_name(token) == "omp") {
      rewrite_openmp_clauses(token, edits);
    } else if (token == "__declspec" || token == "__attribute__" || token == "__attribute") {
      has_target |= rewrite_attributes(tokens.subspan(i, skip_group(tokens, i + 1) - i), edits);
    } else if (is_register_hint(tokens.subspan(i))) {
      edits.replace(token, "");
    } else if (brace_depth == 0 && token == "void" && tokens[i + 1] == "main") {
      replace_void_main(tokens.subspan(i), edits);
    }
  }
  return has_target;
}

}  // namespace offramp::pragmas
