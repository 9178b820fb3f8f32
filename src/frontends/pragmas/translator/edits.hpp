// Records text replacements, keyed by offsets in the original text.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "frontends/pragmas/translator/tokens.hpp"

namespace offramp::pragmas {

class Edits {
 public:
  explicit Edits(std::string_view original) : original_{original} {}

  /// Overrides edits inside [start, end). Insertions at one offset keep their order.
  void replace(std::size_t start, std::size_t end, const std::string& text) {
    edits_[{start, end}] += text;
  }
  void replace(const Token& token, const std::string& text) {
    replace(token.offset, token.get_end(), text);
  }
  void insert(std::size_t offset, const std::string& text) { replace(offset, offset, text); }

  std::string apply(std::size_t start = 0, std::size_t end = std::string::npos) const {
    std::string text;
    for (auto edit = edits_.lower_bound({start, 0});
         edit != edits_.end() && edit->first.first < end; ++edit) {
      const auto [first, last] = edit->first;
      if (first < start) continue;
      text.append(original_, start, first - start).append(edit->second);
      start = last;
    }
    return text.append(original_, start, end - start);
  }

  /// Maps an original `offset` to the edited text. Requires that no edits are nested.
  std::size_t map_offset(std::size_t offset) const {
    std::size_t result = offset;
    for (const auto& [range, text] : edits_) {
      if (range.second > offset) break;
      result += text.size() - (range.second - range.first);
    }
    return result;
  }

 private:
  std::string_view original_;
  std::map<std::pair<std::size_t, std::size_t>, std::string> edits_;
};

}  // namespace offramp::pragmas
