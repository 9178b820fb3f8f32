// A fixed-capacity string that can be sent over a socket or stored in shared memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace offramp {

template <std::size_t Capacity>
class FixedString {
 public:
  constexpr FixedString() = default;

  /// Truncates `text` to `Capacity` characters.
  constexpr FixedString(std::string_view text) {  // NOLINT(google-explicit-constructor)
    std::copy_n(text.begin(), std::min(text.size(), Capacity), characters_.begin());
  }

  /// Needs no null terminator, so it is safe on bytes from another process.
  constexpr std::string_view view() const {
    return {characters_.begin(), std::find(characters_.begin(), characters_.end(), '\0')};
  }

 private:
  std::array<char, Capacity> characters_{};
};

}  // namespace offramp
