// Maps code addresses to files and offsets, which are valid in other processes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "base/fixed_string.hpp"

namespace offramp {

struct MappedFile {
  std::filesystem::path path;  ///< absolute; empty for anonymous memory
  bool is_deleted = false;     ///< the file was removed or replaced
};

MappedFile find_mapped_file(const void* address);

/// The location of a function or static object.
struct CodeLocation {
  FixedString<1024> library;       ///< empty for the executable
  std::uint64_t file_version = 0;  ///< changes when the library file changes
  std::uint64_t offset = 0;        ///< from the load address
};

/// Throws `bad_argument` if `address` is in no loaded file, or the file has been replaced.
CodeLocation get_code_location(const void* address);

/// Returns a value that is equal for all addresses in one loaded file.
const void* get_object_identity(const void* address);

/// Keeps the library that contains `address` loaded. Returns null for the executable.
std::shared_ptr<void> pin_library(const void* address);

/// Returns the number of library unloads so far. Each may invalidate cached addresses.
std::uint64_t get_unload_count();

/// Returns the demangled name from the file's symbol table, or "<file>+<offset>" if it has none.
std::string get_function_name(const void* address);

}  // namespace offramp
