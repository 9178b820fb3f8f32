#include "frontends/pragmas/translator/name_resolver.hpp"

#include <algorithm>

namespace offramp::pragmas {
namespace {

bool follows_this(Tokens tokens, std::size_t i) {
  return i > 1 && tokens[i - 1] == "->" && tokens[i - 2] == "this";
}

bool is_member_access(Tokens tokens, std::size_t i) {
  const bool is_decrement = i > 1 && tokens[i - 2] == "-";  // `n-->m` is tokenized as `-` and `->`
  return i > 0 && (tokens[i - 1] == "." || (tokens[i - 1] == "->" && !is_decrement)) &&
         !follows_this(tokens, i);
}

bool could_be_variable(Tokens tokens, std::size_t i) {
  return tokens[i].is_word() && !is_member_access(tokens, i) && (i == 0 || tokens[i - 1] != "::") &&
         (i + 1 == tokens.size() || (tokens[i + 1] != "::" && tokens[i + 1] != "("));
}

std::string get_member_path(Tokens tokens, std::size_t i, std::string name) {
  for (; i + 3 < tokens.size() && tokens[i + 1] == "." && tokens[i + 2].is_word() &&
         tokens[i + 3] != "(";
       i += 2) {
    name += fmt::format(".{}", tokens[i + 2].text);
  }
  return name;
}

/// Returns the name as written, including namespace and class qualifiers.
std::string get_qualified_name(Tokens tokens, std::size_t i) {
  std::size_t first = i;
  while (first > 0 && tokens[first - 1] == "::") {
    --first;
    for (int depth = 0; first > 0 && (depth > 0 || tokens[first - 1] == ">");) {
      --first;
      depth += tokens[first] == ">" ? 1 : tokens[first] == "<" ? -1 : 0;
    }
    if (first > 0 && tokens[first - 1].is_word() && tokens[first - 1] != "else") --first;
  }
  return get_text(tokens.subspan(first, i + 1 - first));
}

std::string get_static_member_name(CXCursor reference) {
  const CXCursor member = clang_getCursorReferenced(reference);
  return Type::from_clang(clang_getCursorType(clang_getCursorSemanticParent(member)))
             .get_spelling() +
         "::" + consume_string(clang_getCursorSpelling(member));
}

/// Whether `text` starts as `Type name;` or `Type *other, name = 1;` does.
bool starts_declaration_of(std::string_view name, std::string_view text) {
  const std::vector<Token> tokens = tokenize(text.substr(0, text.find(';')));
  if (tokens.size() < 2 || !tokens[0].is_word() || (!tokens[1].is_word() && tokens[1] != "*"))
    return false;
  return std::ranges::contains(tokens, name, &Token::text);
}

std::vector<Token> tokenize_openmp(const Token& token) {
  return get_pragma_name(token) == "omp" ? tokenize(token.text.substr(1), token)
                                         : std::vector<Token>{};
}

}  // namespace

NameResolver::NameResolver(const Site& site, Edits& edits) : site_{site}, edits_{edits} {
  std::string probes = "{";
  const auto add_probe = [&](const std::string& name) {
    if (probe_ends_.contains(name)) return;
    probes += " (void)(" + name;
    probe_ends_[name] = probes.size();
    probes += ");";
  };
  const auto probe_identifiers = [&](Tokens tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (!could_be_variable(tokens, i)) continue;
      add_probe(std::string{tokens[i].text});
      add_probe(get_member_path(tokens, i, std::string{tokens[i].text}));
    }
  };
  for (const Clause& clause : site.directive.clauses) {
    for (const Reference* reference : {&clause.get_device_side(), &clause.get_host_side()}) {
      add_probe(reference->variable);
      add_probe(reference->name);
    }
  }
  probe_identifiers(site.get_statement());
  for (const Token& token : site.get_statement()) probe_identifiers(tokenize_openmp(token));
  probes_bytes_ = probes.size();
  edits.replace(site.get_pragma(), site.get_statement().empty() ? probes + "}" : probes);
  probes_bytes_ += site.get_statement().empty() ? 1 : 0;
  if (!site.get_statement().empty()) edits.insert(site.tokens.back().get_end(), "}");
}

void NameResolver::resolve(const SyntaxTree& tree) {
  range_.start = edits_.map_offset(site_.get_pragma().offset);
  range_.end = site_.get_statement().empty() ? range_.start + probes_bytes_
                                             : edits_.map_offset(site_.tokens.back().get_end());
  context_ = tree.find_context(range_);
  if (!context_.scopes.empty()) check_parsed(tree);  // else it is outside any function
}

void NameResolver::check_parsed(const SyntaxTree& tree) const {
  const auto reject = [](const Token& token, std::string_view cause) {
    throw SourceError{token,
                      "libclang cannot parse the offloaded statement, so its variables are "
                      "unknown: {}. If GCC accepts this code, move it into a function",
                      cause};
  };
  const auto find_token = [&](std::size_t offset) -> const Token& {
    const auto found = std::ranges::find_if(site_.get_statement(), [&](const Token& token) {
      return edits_.map_offset(token.offset) + token.text.size() > offset;
    });
    return offset >= range_.start + probes_bytes_ && found != site_.get_statement().end()
               ? *found
               : site_.get_pragma();
  };
  // Probes of keywords and types are errors by design. GCC's built-in functions are unknown to
  // libclang, which still resolves their arguments.
  for (const auto& [offset, message] :
       tree.find_errors({range_.start + probes_bytes_, range_.end})) {
    if (!find_token(offset).text.starts_with("__builtin_")) reject(find_token(offset), message);
  }
  const std::vector<ParseError> earlier_errors = tree.find_errors({0, range_.start});
  for (const auto& [end, cursor] : context_.names) {
    const CXCursor declaration = clang_getCursorReferenced(cursor);
    const std::size_t start = get_range(declaration).start;
    if (!is_variable(declaration) || start >= range_.start) continue;
    // A use causes no second diagnostic if its declaration is invalid, or was dropped and so has
    // left an outer variable of that name visible.
    const std::string name = consume_string(clang_getCursorSpelling(declaration));
    const auto error = std::ranges::find_if(earlier_errors, [&](const ParseError& earlier) {
      return SourceRange{start, get_offset(declaration)}.contains(earlier.offset) ||
             (earlier.offset > std::max(start, context_.function_start) &&
              starts_declaration_of(name, tree.get_text({earlier.offset, range_.start})));
    });
    if (clang_isInvalidDeclaration(declaration) == 0 && error == earlier_errors.end()) continue;
    reject(find_token(end - 1),
           fmt::format("the type of '{}' is invalid{}", name,
                       error == earlier_errors.end() ? "" : " (" + error->message + ")"));
  }
  if (!context_.block)
    reject(site_.get_pragma(), "an error in the enclosing code prevents parsing it");
}

CXCursor NameResolver::find_reference(const std::string& name) const {
  const auto probe = probe_ends_.find(name);
  const auto found = probe == probe_ends_.end() ? context_.names.end()
                                                : context_.names.find(range_.start + probe->second);
  return found != context_.names.end() ? found->second : clang_getNullCursor();
}

std::vector<Use> NameResolver::find_uses() const {
  std::vector<Use> uses;
  const Tokens tokens = site_.get_statement();
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    add_uses_in_openmp(tokens[i], uses);
    if (!tokens[i].is_word()) continue;
    const auto entry =
        context_.names.find(edits_.map_offset(tokens[i].offset) + tokens[i].text.size());
    const bool is_static_member = is_member_access(tokens, i) && entry != context_.names.end() &&
                                  clang_getCursorReferenced(entry->second).kind == CXCursor_VarDecl;
    if (is_member_access(tokens, i) && !is_static_member) continue;
    const std::string name =
        is_static_member ? get_static_member_name(entry->second) : get_qualified_name(tokens, i);
    // libclang omits what it cannot parse, such as calls of GCC's built-in functions.
    const bool needs_probe = entry == context_.names.end();
    if (needs_probe && (!could_be_variable(tokens, i) || is_declared_inside(name))) continue;
    const CXCursor reference = needs_probe ? find_reference(name) : entry->second;
    if (clang_isExpression(reference.kind) != 0 &&
        !range_.contains(get_offset(clang_getCursorReferenced(reference)))) {
      uses.push_back({&tokens[i], name, get_member_path(tokens, i, name), reference});
    }
  }
  return uses;
}

void NameResolver::add_uses_in_openmp(const Token& pragma, std::vector<Use>& uses) const {
  const std::vector<Token> tokens = tokenize_openmp(pragma);
  for (std::size_t open = 1; open < tokens.size(); open = skip_group(tokens, open)) {
    for (std::size_t i = open + 1; i < skip_group(tokens, open); ++i) {
      const std::string name{tokens[i].text};
      if (could_be_variable(tokens, i) && !is_declared_inside(name) &&
          clang_isExpression(find_reference(name).kind) != 0) {
        uses.push_back({nullptr, name, get_member_path(tokens, i, name), find_reference(name),
                        std::string{tokens[open - 1].text}});
      }
    }
  }
}

bool NameResolver::is_declared_inside(const std::string& name) const {
  return std::ranges::any_of(context_.names, [&](const auto& entry) {
    return entry.second.kind == CXCursor_VarDecl &&
           consume_string(clang_getCursorSpelling(entry.second)) == name;
  });
}

const Token* NameResolver::find_first_return() const {
  const Tokens tokens = site_.get_statement();
  const auto found = std::ranges::find_if(tokens, [&](const Token& token) {
    return token == "return" &&
           std::ranges::contains(context_.returns, edits_.map_offset(token.offset));
  });
  return found != tokens.end() ? &*found : nullptr;
}

}  // namespace offramp::pragmas
