#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <ranges>

#include "base/error.hpp"

namespace offramp {

std::string normalize_text(std::string_view text) {
  constexpr std::string_view whitespace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(whitespace), text.size()));
  std::string result{text.substr(0, text.find_last_not_of(whitespace) + 1)};
  for (char& character : result) {
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
  }
  return result;
}

std::vector<std::string> split_list(std::string_view list) {
  std::vector<std::string> items;
  for (const auto part : std::views::split(list, ',')) {
    if (auto item = normalize_text(std::string_view{part}); !item.empty())
      items.push_back(std::move(item));
  }
  return items;
}

int parse_leading_integer(std::string_view text, int default_value) {
  const std::string digits = normalize_text(text);
  std::from_chars(digits.data(), digits.data() + digits.size(), default_value);
  return default_value;
}

int parse_integer(std::string_view name, std::string_view text, int min_value) {
  const std::string digits = normalize_text(text);
  int value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc{} || *end != '\0' || value < min_value) {
    fail(ErrorCode::bad_argument,
         "invalid {}='{}': expected an integer from {} to {}, with no unit", name, digits,
         min_value, std::numeric_limits<int>::max());
  }
  return value;
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, units[unit]);
}

std::string format_seconds(double seconds) {
  if (std::abs(seconds) >= 1) return fmt::format("{:.2f} s", seconds);
  if (std::abs(seconds) >= 1e-3) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (std::abs(seconds) >= 1e-6) return fmt::format("{:.1f} us", seconds * 1e6);
  return fmt::format("{:.1f} ns", seconds * 1e9);
}

void log_message(std::string_view line) {
  std::string text = fmt::format("offramp: {}", line);
  std::ranges::replace_if(text, [](unsigned char code) { return code < ' ' || code == 127; }, ' ');
  std::fputs((text + '\n').c_str(), stderr);
}

std::string get_environment_value(std::string_view name) {
  const char* value = std::getenv(std::string{name}.c_str());
  return value != nullptr ? value : "";
}

}  // namespace offramp
