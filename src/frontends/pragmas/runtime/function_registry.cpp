#include "frontends/pragmas/runtime/function_registry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>

#include "base/text.hpp"

namespace offramp::pragmas {
namespace {

std::span<const offramp_global> get_globals(const offramp_reach& reach) {
  const offramp_global* end = reach.globals;
  while (end->name != nullptr) ++end;
  return {reach.globals, end};
}

/// The limit covers the pointers of a container or a small struct.
std::string_view get_leading_bytes(const offramp_global& global) {
  return {static_cast<const char*>(const_cast<const void*>(global.address)),
          std::min<std::size_t>(global.bytes, 256)};
}

struct Registry {
  struct Function {
    const offramp_reach* file;
    const offramp_reach* reach;
  };

  std::mutex mutex;
  std::multimap<std::string_view, Function> functions;
  std::set<const volatile void*> managed_addresses;
  std::map<const volatile void*, std::string> initial_bytes;  // of globals that hold pointers
  std::set<std::string> reported_members;
};

Registry& get_registry() {
  static Registry& registry = *new Registry;
  return registry;
}

}  // namespace

std::vector<offramp_global> find_reached_globals(const offramp_pragma& pragma,
                                                 const offramp_reach& block) {
  Registry& registry = get_registry();
  const std::lock_guard lock{registry.mutex};
  std::vector<const offramp_reach*> reached{&block};
  std::vector<offramp_global> globals;
  std::set<const volatile void*> seen_addresses;
  for (const offramp_variable& named : std::span(pragma.variables, pragma.variable_count))
    seen_addresses.insert(named.address);
  for (std::size_t index = 0; index < reached.size(); ++index) {
    for (const char* const* callee = reached[index]->callees; *callee != nullptr; ++callee) {
      for (auto [entry, end] = registry.functions.equal_range(*callee); entry != end; ++entry) {
        if (!std::ranges::contains(reached, entry->second.reach))
          reached.push_back(entry->second.reach);
      }
    }
    for (const offramp_global& global : get_globals(*reached[index])) {
      if (global.address == nullptr) {
        if (!registry.reported_members.emplace(global.name).second) continue;
        log_message(fmt::format(
            "{}:{}: warning: the block uses the static member '{}', which is private or belongs to "
            "a template, so it accesses the device's own copy; name it in a clause",
            pragma.file, pragma.line, global.name));
        continue;
      }
      if (registry.managed_addresses.contains(global.address) ||
          !seen_addresses.insert(global.address).second) {
        continue;
      }
      const auto initial = registry.initial_bytes.find(global.address);
      if (global.is_copyable != 0) {
        globals.push_back(global);
      } else if (initial != registry.initial_bytes.end() &&
                 initial->second != get_leading_bytes(global)) {
        registry.initial_bytes.erase(initial);
        log_message(fmt::format(
            "{0}:{1}: warning: a function that the block calls uses '{2}', which holds pointers "
            "and has changed on the host, but not on the device; name it in a clause, as in "
            "in({2} : length(n)), or as nocopy({2}) if the device has its own",
            pragma.file, pragma.line, global.name));
      }
    }
  }
  return globals;
}

}  // namespace offramp::pragmas

using namespace offramp::pragmas;

void offramp_register_functions(const offramp_reach* functions, int count) {
  Registry& registry = get_registry();
  const std::lock_guard lock{registry.mutex};
  for (const offramp_reach& reach : std::span{functions, static_cast<std::size_t>(count)}) {
    registry.functions.insert({reach.function, {functions, &reach}});
    for (const offramp_global& global : get_globals(reach)) {
      if (global.address == nullptr) continue;
      if (*reach.function == '\0') registry.managed_addresses.insert(global.address);
      if (global.is_copyable == 0)
        registry.initial_bytes.insert_or_assign(global.address, get_leading_bytes(global));
    }
  }
}

void offramp_unregister_functions(const offramp_reach* functions) {
  Registry& registry = get_registry();
  const std::lock_guard lock{registry.mutex};
  std::erase_if(registry.functions,
                [&](const auto& entry) { return entry.second.file == functions; });
}
