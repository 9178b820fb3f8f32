#include "job/settings.hpp"

#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "calls/symbol_mangling.hpp"

namespace offramp {

OffloadMode parse_offload_mode(std::string_view text) {
  const std::string mode = normalize_text(text);
  if (mode == "auto") return OffloadMode::automatic;
  if (mode == "always") return OffloadMode::always;
  if (mode == "never") return OffloadMode::never;
  fail(ErrorCode::bad_argument, "unknown offload mode '{}': expected auto, always or never", text);
}

RoutineSet parse_routine_set(std::string_view list) {
  RoutineSet set{};
  for (const std::string& name : split_list(list)) {
    bool is_known = false;
    for (std::size_t index = 0; index < counter_count; ++index) {
      if (name != get_counter_name(index, false).view() && name != get_counter_name(index).view())
        continue;
      set[index] = is_known = true;
    }
    if (!is_known)
      fail(ErrorCode::bad_argument, "--skip: '{}' is not a routine that Offramp offloads", name);
  }
  return set;
}

MemoryLimit MemoryLimit::parse(std::string_view text) {
  constexpr std::uint64_t min_bytes = 64 * KiB;
  constexpr std::string_view prefixes = "kmgt";
  const std::string size = normalize_text(text);
  double number = 0;
  const char* end = std::from_chars(size.data(), size.data() + size.size(), number).ptr;
  std::string unit = normalize_text(end);

  if (unit == "%" && number > 0 && number <= 100) return {.fraction = number / 100};
  if (const auto power = unit.empty() ? std::string::npos : prefixes.find(unit.front());
      power != std::string::npos) {
    number *= std::pow(1024, power + 1);
    unit.erase(0, unit.ends_with("ib") && unit.size() == 3 ? 2 : 1);
  }
  if ((!unit.empty() && unit != "b") || !std::isfinite(number) || number <= 0 || number > 0x1p62) {
    fail(ErrorCode::bad_argument,
         "invalid memory size '{}': expected a value such as 64M, 1.5GiB or 40%", text);
  }
  if (number < min_bytes) {
    fail(ErrorCode::bad_argument,
         "memory limit '{}' is below the minimum of {}; is a unit missing?", text,
         format_bytes(min_bytes));
  }
  return {static_cast<std::uint64_t>(number)};
}

}  // namespace offramp
