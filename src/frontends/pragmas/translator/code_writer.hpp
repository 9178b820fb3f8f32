// Writes generated code, with line markers that attribute it to the pragma.
#pragma once

#include "frontends/pragmas/translator/tokens.hpp"

namespace offramp::pragmas {

class CodeWriter {
 public:
  explicit CodeWriter(const Token& pragma) : marker_{pragma.format_marker(true)} {}

  /// Indents by the current brace depth.
  template <class... Args>
  void add_line(fmt::format_string<Args...> format, Args&&... args) {
    const std::string text = fmt::format(format, std::forward<Args>(args)...);
    if (text.starts_with('}')) --depth_;
    text_ += marker_ + std::string(2 * depth_, ' ') + text;
    if (text.ends_with('{')) ++depth_;
  }

  void add_text(const std::string& text) { text_ += text; }
  const std::string& get_text() const { return text_; }

 private:
  std::string marker_;
  std::string text_;
  std::size_t depth_ = 0;
};

}  // namespace offramp::pragmas
