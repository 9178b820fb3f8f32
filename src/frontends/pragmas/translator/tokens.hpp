// Tokenizes preprocessor output, keeping each token's source location.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace offramp::pragmas {

struct Token {
  /// A pragma or a definition is a whole line.
  enum class Kind : std::uint8_t { word, other, pragma, definition };

  Kind kind;
  std::string_view text;
  std::size_t offset;
  std::string_view file;  ///< as a string literal
  int line;

  std::size_t get_end() const { return offset + text.size(); }
  bool is_word() const { return kind == Kind::word; }
  bool operator==(std::string_view other) const { return text == other; }

  /// Returns a line marker that attributes the next line to this token's location.
  std::string format_marker(bool suppress_warnings = false) const {
    return fmt::format("\n# {} {}{}\n", line, file, suppress_warnings ? " 3" : "");
  }
};

using Tokens = std::span<const Token>;

std::vector<Token> tokenize(std::string_view text);

/// Tokenizes `text`, and gives each token the file and line of `location`.
std::vector<Token> tokenize(std::string_view text, const Token& location);

/// Returns the source text from the first token to the last.
std::string get_text(Tokens tokens);

/// Returns the index after the bracket that closes the one at `open`.
std::size_t skip_group(Tokens tokens, std::size_t open);

/// Splits at each `separator` that is outside brackets and not part of a `?:` operator.
std::vector<Tokens> split_tokens(Tokens tokens, std::string_view separator);

/// Returns the index after the statement that starts at `first`, including its leading pragmas.
std::size_t skip_statement(Tokens tokens, std::size_t first);

/// Returns the lowercase name, such as "offload_wait", or "" if `token` is not a pragma.
std::string get_pragma_name(const Token& token);

struct SourceError : std::runtime_error {
  template <class... Args>
  SourceError(const Token& location, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error{
            fmt::format("{}:{}: error: {}", location.file.substr(1, location.file.size() - 2),
                        location.line, fmt::format(format, std::forward<Args>(args)...))} {}
};

}  // namespace offramp::pragmas
