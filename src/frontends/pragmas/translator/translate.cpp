#include "frontends/pragmas/translator/translate.hpp"

#include <algorithm>
#include <ranges>

#include "frontends/pragmas/translator/array_notation.hpp"
#include "frontends/pragmas/translator/builtins.hpp"
#include "frontends/pragmas/translator/dialect.hpp"
#include "frontends/pragmas/translator/lowering.hpp"
#include "frontends/pragmas/translator/outline.hpp"
#include "frontends/pragmas/translator/reachability_tables.hpp"
#include "frontends/pragmas/translator/variables.hpp"

namespace offramp::pragmas {
namespace {

constexpr std::string_view clauses_marker = "__offramp_clauses";

bool is_directive(const Token& token) {
  const std::string name = get_pragma_name(token);
  return name.starts_with("offload") && name != "offload_attribute";
}

/// The wrappers pass Intel's -qoffload options as macros, which preprocessed source retains.
struct OffloadOptions {
  explicit OffloadOptions(Tokens tokens) {
    for (const Token& token : tokens) {
      marks_all_for_target |= token.text.starts_with("#define OFFRAMP_INTEL_ATTRIBUTE_TARGET ");
      if (!token.text.starts_with("#define OFFRAMP_INTEL_OFFLOAD ")) continue;
      is_disabled = token.text.ends_with(" none");
      is_optional = token.text.ends_with(" optional");
    }
  }

  bool is_disabled = false;
  bool is_optional = false;
  bool marks_all_for_target = false;
};

/// Returns the macro definitions and the directives' clauses in source order, to be preprocessed.
std::string format_clauses_with_macros(Tokens tokens) {
  std::string text;
  for (const Token& token : tokens) {
    if (token.kind == Token::Kind::definition) text.append(token.text) += '\n';
    if (!is_directive(token)) continue;
    const std::vector<Token> pragma_tokens = tokenize(token.text.substr(1), token);
    for (std::size_t i = 0; i < pragma_tokens.size();)
      i = skip_group(pragma_tokens, i);  // an unclosed bracket would consume the next directive
    text += fmt::format("#line {} {}\n{} {}\n", token.line, token.file, clauses_marker,
                        get_text(Tokens{pragma_tokens}.subspan(2)));
  }
  return text;
}

std::vector<Site> find_sites(Tokens tokens, std::string_view expanded) {
  std::vector<Site> sites;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (!is_directive(tokens[i])) continue;
    if (!sites.empty() && &tokens[i] <= &sites.back().tokens.back()) {
      throw SourceError{
          tokens[i],
          "this pragma is inside the statement that line {} offloads; move it before or after that",
          sites.back().get_pragma().line};
    }
    expanded.remove_prefix(expanded.find(clauses_marker) + clauses_marker.size());
    const Directive directive = parse_directive(
        tokens[i], tokenize(expanded.substr(0, expanded.find(clauses_marker)), tokens[i]));
    sites.push_back({tokens.subspan(i, directive.has_block ? skip_statement(tokens, i + 1) - i : 1),
                     directive});
  }
  return sites;
}

const Token& find_function_end(Tokens tokens, const Token& inside) {
  std::size_t end = 0;
  while (&tokens[end] <= &inside) {
    end = skip_group(tokens, end);
    if (end == tokens.size()) break;
  }
  return tokens[end - 1];
}

// C++ can define the outlined function locally. In C it follows the enclosing function.
void lower_site(const Site& site, std::size_t site_number, Tokens tokens, const Language& language,
                const Edits& dialect, Edits& edits) {
  const std::string name =
      fmt::format("offload_{}_at_line_{}", site_number, site.get_pragma().line);
  std::string block = site.directive.has_block ? name : "0";
  std::vector<std::string> extents;
  CodeWriter code{site.get_pragma()};
  code.add_line("{{");
  if (site.directive.has_block && language.is_cxx) {
    if (!site.method_calls.empty()) code.add_line("typedef __typeof__(*this) offramp_class;");
    code.add_line("struct offramp_block {{");
    extents = write_block(site, name, language, dialect, code);
    code.add_line("}};");
    block = "offramp_block::" + name;
  } else if (site.directive.has_block) {
    CodeWriter function{site.get_pragma()};
    extents = write_block(site, name, language, dialect, function);
    const Token& end = find_function_end(tokens, site.get_pragma());
    edits.insert(end.get_end(), function.get_text() + end.format_marker());
    edits.insert(tokens[0].offset,
                 fmt::format("{}static void {}(void**);{}", site.get_pragma().format_marker(true),
                             name, tokens[0].format_marker(true)));
  }
  write_call(site, block, extents, language, code);
  code.add_line("}}");
  edits.replace(site.get_pragma().offset, site.tokens.back().get_end(),
                code.get_text() + site.tokens.back().format_marker());
}

}  // namespace

std::string translate(std::string text, const Language& language, const Preprocessor& preprocess) {
  text = lower_array_notation(text, language);
  std::vector<Token> tokens = tokenize(text);
  const OffloadOptions options{tokens};
  const std::string expanded = !options.is_disabled && std::ranges::any_of(tokens, is_directive)
                                   ? preprocess(format_clauses_with_macros(tokens))
                                   : "";
  std::erase_if(tokens, [&](const Token& token) {
    const bool is_removed =
        token.kind == Token::Kind::definition || (options.is_disabled && is_directive(token));
    if (is_removed) std::fill_n(&text[token.offset], token.text.size(), ' ');
    return is_removed;
  });

  Edits dialect{text};
  define_intel_builtins(tokens, dialect);
  const bool has_target_attributes =
      remove_dialect(tokens, dialect) || options.marks_all_for_target;
  std::vector<Site> sites = find_sites(tokens, expanded);
  if (options.is_disabled || (sites.empty() && !has_target_attributes)) return dialect.apply();
  for (Site& site : sites)
    site.directive.is_optional |= options.is_optional && !site.directive.is_mandatory;

  Edits probes = dialect;
  std::vector<NameResolver> names;
  names.reserve(sites.size());
  for (const Site& site : sites) names.emplace_back(site, probes);
  const SyntaxTree tree{probes.apply(), language};
  for (std::size_t i = 0; i < sites.size(); ++i) {
    names[i].resolve(tree);
    find_variables(sites[i], names[i], tree, language);
  }
  mark_persistent(sites);

  Edits edits = dialect;
  const std::string tables = write_reachability_tables(sites, tree, language, tokens.back());
  // After the declaration of offramp_reach, which ends with that of this function.
  const auto registration = std::ranges::find(tokens, "offramp_unregister_functions", &Token::text);
  const Token& declared = *std::ranges::find(registration, tokens.end() - 1, ";", &Token::text);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    lower_site(sites[i], i + 1, tokens, language, dialect, edits);
    if (sites[i].reach_function.empty()) continue;
    edits.insert(declared.get_end(),
                 fmt::format(" static const offramp_reach* {}(void);", sites[i].reach_function));
  }
  return edits.apply() + tables;
}

std::string format_listing(std::string_view translated) {
  std::string listing;
  int hidden_depth = 0;
  for (const auto range : std::views::split(translated, '\n')) {
    const std::string_view line{range.begin(), range.end()};
    if (line.starts_with("# ")) {
      const std::string_view flags = line.substr(line.rfind('"') + 1);
      const bool enters_hidden =
          flags.starts_with(" 1") && (hidden_depth > 0 || flags.contains('3'));
      if (enters_hidden && hidden_depth++ == 0) {
        listing += fmt::format("#include {}\n",
                               line.substr(line.find('"'), line.rfind('"') + 1 - line.find('"')));
      }
      if (flags.starts_with(" 2") && hidden_depth > 0) --hidden_depth;
    } else if (hidden_depth == 0 && line.find_first_not_of(" \t") != std::string::npos) {
      listing.append(line) += '\n';
    }
  }
  return listing;
}

}  // namespace offramp::pragmas
