// Checks a call's arguments, so that one set of rules gives both the result and the error message.
#pragma once

#include <cstring>
#include <type_traits>

#include "base/error.hpp"

namespace offramp {

/// Each method returns true if the argument is valid. Only an invalid one formats a message.
struct Validator {
  bool should_throw = false;  ///< `bad_argument`, instead of returning false

  template <class... Args>
  bool check(bool condition, std::string_view name, auto value,
             fmt::format_string<Args&...> expected, Args... args) const {
    if (!condition && should_throw) [[unlikely]]
      throw_invalid_argument(name, value, expected, args...);
    return condition;
  }

  bool check_option(std::string_view name, auto option, std::string_view letters) const {
    const auto letter = static_cast<char>(option);
    return check(std::memchr(letters.data(), letter, letters.size()) != nullptr, name, letter,
                 "one of the letters {}", letters);
  }

  bool check_min(std::string_view name, std::int64_t value, std::int64_t min) const {
    return check(value >= min, name, value, "at least {}", min);
  }

  bool check_range(std::string_view name, std::int64_t value, std::int64_t min,
                   std::int64_t max) const {
    return check(value >= min && value <= max, name, value, "a value in [{}, {}]", min, max);
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void throw_invalid_argument(
      std::string_view name, auto value, fmt::string_view expected, auto... args) {
    constexpr auto format = std::is_same_v<decltype(value), char> ? "{:?}" : "{}";
    fail(ErrorCode::bad_argument, "invalid argument {}={}: expected {}", name,
         fmt::format(format, value), fmt::vformat(expected, fmt::make_format_args(args...)));
  }
};

inline constexpr Validator throwing_validator{.should_throw = true};

}  // namespace offramp
