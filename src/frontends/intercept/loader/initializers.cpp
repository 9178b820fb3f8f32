#include "frontends/intercept/loader/initializers.hpp"

#include <algorithm>
#include <utility>

namespace offramp::loader {
namespace {

using Initializer = void(int, char**, char**);

struct Redirection {
  const link_map* library;  ///< null while the slot is free
  Initializer* original;
  InitializerCallback* callback;
};

constinit std::array<Redirection, 64> redirections{};

[[gnu::noinline]] void run_redirection(int argument_count, char** arguments, char** environment,
                                       std::size_t index) {
  const auto [library, original, callback] = std::exchange(redirections[index], {});
  original(argument_count, arguments, environment);
  callback(*library);
}

// An initializer has no library parameter, so each slot has its own entry point.
constexpr auto entry_points = []<std::size_t... Index>(std::index_sequence<Index...>) {
  return std::array<Initializer*, sizeof...(Index)>{
      [](int argument_count, char** arguments, char** environment) {
        run_redirection(argument_count, arguments, environment, Index);
      }...};
}(std::make_index_sequence<redirections.size()>{});

}  // namespace

bool call_after_initializer(const ElfObject& object, InitializerCallback* callback) {
  const link_map& map = object.get_link_map();
  const Segments segments{object};
  const Elf64_Phdr* dynamic = segments.find_containing(map.l_ld);
  const auto slot = std::ranges::find(redirections, nullptr, &Redirection::library);
  if (slot == redirections.end() || dynamic == nullptr || (dynamic->p_flags & PF_W) == 0)
    return false;
  for (Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_INIT) continue;
    *slot = {&map, reinterpret_cast<Initializer*>(map.l_addr + entry->d_un.d_ptr), callback};
    entry->d_un.d_ptr =
        reinterpret_cast<Elf64_Addr>(entry_points[slot - redirections.begin()]) - map.l_addr;
    return true;
  }
  return false;
}

void cancel_initializer_callbacks(const link_map& library) {
  for (Redirection& redirection : redirections) {
    if (redirection.library == &library) redirection = {};
  }
}

}  // namespace offramp::loader
