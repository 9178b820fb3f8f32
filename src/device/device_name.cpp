#include "device/device_name.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp {

DeviceName DeviceName::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::span backends = get_backends();
  const auto backend =
      std::ranges::find(backends, normalize_text(text.substr(0, colon)), &Backend::name);
  const std::string digits =
      colon == std::string::npos ? "0" : normalize_text(text.substr(colon + 1));
  const char* end = digits.data() + digits.size();
  int ordinal = -1;
  if (backend == backends.end() || std::from_chars(digits.data(), end, ordinal).ptr != end ||
      ordinal < 0) {
    fail(ErrorCode::bad_argument,
         "unknown device '{}': expected one of {}, with an optional ordinal as in cuda:1", text,
         join_text(backends | std::views::transform(&Backend::name), ", "));
  }
  return {static_cast<std::uint8_t>(backend - backends.begin()), ordinal};
}

std::string DeviceName::to_string() const {
  return fmt::format("{}:{}", get_backend().name, ordinal);
}

std::vector<DeviceName> parse_device_list(std::string_view list) {
  std::vector<DeviceName> names;
  for (const std::string& item : split_list(list)) {
    const DeviceName name = DeviceName::parse(item);
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    if (names.size() > max_devices) {
      fail(ErrorCode::bad_argument, "a job can use at most {} devices", max_devices);
    }
  }
  return names;
}

DeviceName find_default_device() {
  for (std::uint8_t index = 0; const Backend& backend : get_backends()) {
    if (backend.is_present != nullptr && backend.is_present()) return {index};
    ++index;
  }
  return {};
}

}  // namespace offramp
