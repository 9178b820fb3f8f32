#include "frontends/pragmas/translator/tokens.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace offramp::pragmas {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

bool is_identifier_char(unsigned char character) {
  return std::isalnum(character) != 0 || character == '_' || character == '$' || character >= 0x80;
}

std::size_t get_literal_length(std::string_view remaining) {
  std::size_t end = 1;
  while (end < remaining.size() && remaining[end] != remaining[0] && remaining[end] != '\n')
    end += remaining[end] == '\\' ? 2 : 1;
  return end + 1;
}

std::size_t get_token_length(std::string_view remaining) {
  if (remaining[0] == '"' || remaining[0] == '\'') return get_literal_length(remaining);
  if (!is_identifier_char(remaining[0]))
    return remaining.starts_with("::") || remaining.starts_with("->") ? 2 : 1;
  const auto continues_token = [&](char character) {
    return is_identifier_char(character) ||
           (is_digit(remaining[0]) && (character == '.' || character == '\''));
  };
  const std::size_t end = std::ranges::find_if_not(remaining, continues_token) - remaining.begin();
  if (end > 3 || remaining[end - 1] != 'R' || !remaining.substr(end).starts_with('"')) return end;
  const std::string closing =
      fmt::format("){}\"", remaining.substr(end + 1, remaining.find('(') - end - 1));
  return std::min(remaining.find(closing), remaining.size()) + closing.size();  // a raw string
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  Token next{.file = R"("")", .line = 1};
  for (std::size_t offset = 0; offset < text.size();) {
    const std::string_view remaining = text.substr(offset);
    if (std::isspace(static_cast<unsigned char>(remaining[0])) != 0) {
      next.line += remaining[0] == '\n' ? 1 : 0;
      ++offset;
      continue;
    }
    next.offset = offset;
    next.text = remaining.substr(
        0, remaining[0] == '#' ? remaining.find('\n') : get_token_length(remaining));
    offset = next.get_end();
    if (const int line =
            remaining.starts_with("# ") ? parse_leading_integer(next.text.substr(2), -1) : -1;
        line >= 0) {
      const std::size_t quote = std::min(next.text.find('"'), next.text.size());
      next.file = next.text.substr(quote, next.text.rfind('"') + 1 - quote);
      next.line = line - 1;
      continue;
    }
    using enum Token::Kind;
    const bool is_word =
        is_identifier_char(remaining[0]) && !is_digit(remaining[0]) && !next.text.ends_with('"');
    next.kind = remaining.starts_with("#pragma") ? pragma
                : remaining[0] == '#'            ? definition
                : is_word                        ? word
                                                 : other;
    tokens.push_back(next);
    next.line += static_cast<int>(std::ranges::count(next.text, '\n'));
  }
  return tokens;
}

std::vector<Token> tokenize(std::string_view text, const Token& location) {
  std::vector<Token> tokens = tokenize(text);
  for (Token& token : tokens) {
    token.file = location.file;
    token.line = location.line;
  }
  return tokens;
}

std::string get_text(Tokens tokens) {
  return tokens.empty() ? "" : std::string{tokens.front().text.begin(), tokens.back().text.end()};
}

std::size_t skip_group(Tokens tokens, std::size_t open) {
  int depth = 0;
  for (std::size_t i = open; i < tokens.size(); ++i) {
    if (tokens[i] == "(" || tokens[i] == "[" || tokens[i] == "{") ++depth;
    if (tokens[i] == ")" || tokens[i] == "]" || tokens[i] == "}") --depth;
    if (depth <= 0) return i + 1;
  }
  const Token& last = tokens[std::min(open, tokens.size() - 1)];
  throw SourceError{last, "'{}' is never closed", last.text};
}

std::vector<Tokens> split_tokens(Tokens tokens, std::string_view separator) {
  std::vector<Tokens> parts;
  std::size_t start = 0;
  int open_ternaries = 0;
  for (std::size_t i = 0; i < tokens.size(); i = skip_group(tokens, i)) {
    if (tokens[i] == "?") {
      ++open_ternaries;
    } else if (tokens[i] == ":" && open_ternaries > 0) {
      --open_ternaries;
    } else if (tokens[i] == separator) {
      parts.push_back(tokens.subspan(start, i - start));
      start = i + 1;
    }
  }
  parts.push_back(tokens.subspan(start));
  return parts;
}

std::size_t skip_statement(Tokens tokens, std::size_t first) {
  const auto matches = [&](std::size_t i, std::string_view text) {
    return i < tokens.size() && tokens[i] == text;
  };
  while (first < tokens.size() && tokens[first].kind == Token::Kind::pragma) ++first;
  if (matches(first, "{")) return skip_group(tokens, first);
  if (matches(first, "for") || matches(first, "while") || matches(first, "switch")) {
    return skip_statement(tokens, skip_group(tokens, first + 1));
  }
  if (matches(first, "if")) {
    const std::size_t end = skip_statement(
        tokens, skip_group(tokens, first + (matches(first + 1, "constexpr") ? 2 : 1)));
    return matches(end, "else") ? skip_statement(tokens, end + 1) : end;
  }
  if (matches(first, "try")) {
    std::size_t end = skip_group(tokens, first + 1);
    while (matches(end, "catch")) end = skip_group(tokens, skip_group(tokens, end + 1));
    return end;
  }
  std::size_t end = matches(first, "do") ? skip_statement(tokens, first + 1) : first;
  for (; !matches(end, ";"); end = skip_group(tokens, end)) {
    if (end >= tokens.size() || matches(end, "}")) {
      throw SourceError{tokens[first - 1],
                        "'#pragma offload' must be followed by a complete statement; to only "
                        "transfer data, write '#pragma offload_transfer'"};
    }
  }
  return end + 1;
}

std::string get_pragma_name(const Token& token) {
  if (token.kind != Token::Kind::pragma) return "";
  const std::vector<Token> pragma_tokens = tokenize(token.text.substr(1));
  return pragma_tokens.size() > 1 ? normalize_text(pragma_tokens[1].text) : "";
}

}  // namespace offramp::pragmas
