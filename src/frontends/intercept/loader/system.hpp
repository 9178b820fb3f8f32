// System calls and startup data for the loader module, which runs before libc is initialized.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace offramp::loader {

/// Returns the result, or -errno.
template <class... Arguments>
long system_call(long number, Arguments... arguments) {
  [[maybe_unused]] const auto to_word = []<class Argument>(Argument argument) {
    if constexpr (std::is_pointer_v<Argument>) {
      return reinterpret_cast<long>(argument);
    } else {
      return static_cast<long>(argument);
    }
  };
  const std::array<long, 6> words{to_word(arguments)...};
  asm volatile("mov %4, %%r10\n mov %5, %%r8\n mov %6, %%r9\n syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "g"(words[3]), "g"(words[4]),
                 "g"(words[5])
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return number;
}

/// Returns null on failure.
void* map_memory(std::uint64_t bytes, int flags, long descriptor = -1);

/// The initial arguments and environment of the process.
struct StartupInfo {
  char** arguments;
  char** environment;

  /// Returns the value of the environment variable `name`, or "".
  std::string_view get_variable(std::string_view name) const;

  /// Returns the auxiliary vector entry `type`, or 0. Valid only before the program's code runs.
  std::uint64_t get_auxiliary_value(std::uint64_t type) const;
};

extern StartupInfo startup;

}  // namespace offramp::loader
