// Parses user input and formats values for display.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace offramp {

/// Returns `text` in lower case, without surrounding whitespace.
std::string normalize_text(std::string_view text);

/// Returns the normalized, non-empty items of a comma-separated list.
std::vector<std::string> split_list(std::string_view list);

/// Joins a range of strings.
std::string join_text(auto&& parts, std::string_view separator) {
  std::string text;
  for (bool is_first = true; const auto& part : parts) {
    text.append(std::exchange(is_first, false) ? "" : separator).append(part);
  }
  return text;
}

/// Parses the integer prefix of `text`, as in "4,2" or "8(x2)", or returns `default_value`.
int parse_leading_integer(std::string_view text, int default_value = 0);

/// Parses all of `text` as an integer >= `min_value`, or throws `bad_argument` that cites `name`.
int parse_integer(std::string_view name, std::string_view text, int min_value);

/// Example: "1.5 GiB".
std::string format_bytes(std::uint64_t bytes);

/// Example: "12.3 ms".
std::string format_seconds(double seconds);

/// Writes "offramp: <line>" to standard error, with control characters replaced by spaces.
void log_message(std::string_view line);

/// Returns the value of the environment variable `name`, or "" if it is unset.
std::string get_environment_value(std::string_view name);

}  // namespace offramp
