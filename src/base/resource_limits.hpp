// Checks the setrlimit(2) limits that affect Offramp's own resource use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace offramp {

/// Whether `ulimit -v` or `-d` is below the machine's RAM. The program may then need all of its
/// address space later, and glibc never returns what it has reserved for Offramp's threads.
bool is_address_space_limited();

/// Returns the bytes that this process can still map, or `unlimited`.
std::uint64_t get_free_address_space();

/// Describes a limit too low for both Offramp and the program, such as "ulimit -n is 12".
std::optional<std::string> find_restrictive_limit();

/// Whether `bytes` is within `ulimit -f`. Exceeding it raises a fatal signal.
bool is_within_file_size_limit(std::uint64_t bytes);

}  // namespace offramp
