// The glibc tunable that reserves static TLS for a program's libraries.
//
// Under LD_AUDIT, glibc sizes the static TLS block before it loads them, so a program linked to
// jemalloc or ThreadSanitizer fails to start. The tunable takes its bytes from every thread's
// stack, so `offramp run` sets a small minimum and each process raises it as needed.
#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

namespace offramp::loader {

inline constexpr std::string_view tunables_variable = "GLIBC_TUNABLES";
inline constexpr std::string_view static_tls_tunable = "glibc.rtld.optional_static_tls=";
inline constexpr std::uint64_t min_static_tls_bytes = 8192;

/// Returns the static TLS bytes that `tunables` (GLIBC_TUNABLES) sets. The last entry wins.
inline std::uint64_t parse_static_tls_bytes(std::string_view tunables) {
  const std::size_t position = tunables.rfind(static_tls_tunable);
  if (position == std::string_view::npos) return 0;
  tunables.remove_prefix(position + static_tls_tunable.size());
  const bool is_hexadecimal = tunables.starts_with("0x");
  std::uint64_t bytes = 0;
  std::from_chars(tunables.begin() + (is_hexadecimal ? 2 : 0), tunables.end(), bytes,
                  is_hexadecimal ? 16 : 10);
  return bytes;
}

}  // namespace offramp::loader
