// Reads from a file whether a CPU worker can run its OpenMP target and OpenACC regions.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/elf_file.hpp"
#include "base/gcc_offloading.hpp"

namespace offramp::gcc {

/// Like `ElfFile::imports_symbol`, but fast for a large file that does not import `name`.
inline bool imports_function(const ElfFile& file, std::string_view name) {
  const auto names = file.find_section(".dynstr");
  return names && names->sh_offset < file.get_bytes().size() &&
         file.get_bytes().substr(names->sh_offset, names->sh_size).contains(name) &&
         file.imports_symbol(name);
}

inline bool contains_regions(const ElfFile& file) {
  return imports_function(file, openmp_launch_symbol) ||
         imports_function(file, openacc_launch_symbol);
}

/// Returns a feature of `file` that only the host has, as text to follow the file's name.
inline std::optional<std::string> find_host_only_feature(const ElfFile& file) {
  if (file.find_section(unified_memory_section)) {
    return "requires unified_shared_memory, unified_address, self_maps or reverse_offload, and the "
           "CPU worker has a separate address space";
  }
  if (file.find_section(host_variant_section)) {
    return "selects a variant by kind(host) or kind(nohost), which its compiler resolved for the "
           "host";
  }
  if (const auto table = file.find_section(indirect_function_table_section);
      table && table->sh_size > 0) {
    return "declares indirect functions, and the CPU worker cannot call the host's pointers to "
           "them";
  }
  return std::nullopt;
}

/// Likewise, but returns any reason why the CPU worker cannot run the regions of `file`.
inline std::optional<std::string> find_worker_obstacle(const ElfFile& file) {
  if (auto feature = find_host_only_feature(file)) return feature;
  if (file.find_section(function_table_section) || !contains_regions(file)) return std::nullopt;
  return "has no GCC offload tables, so its regions could see stale globals; compile and link it "
         "with 'offramp cc', 'c++', 'fc' or 'f2py', and GCC 16 or a GCC that offloads";
}

}  // namespace offramp::gcc
