// Reads an executable, library or object file without loading it.
#pragma once

#include <elf.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

/// Accepts any file. Lookups return empty results if it is corrupt or not 64-bit ELF.
class ElfFile {
 public:
  struct Symbol {
    std::string_view name;
    std::uint64_t value;
    bool is_defined;
    bool is_function;
  };

  explicit ElfFile(const std::filesystem::path& path);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  bool is_valid() const { return !sections_.empty(); }
  std::string_view get_bytes() const { return bytes_; }
  std::optional<Elf64_Shdr> find_section(std::string_view name) const;

  /// Reads .symtab and .dynsym. A name may end in "@" and a version.
  std::vector<Symbol> read_symbols() const;
  bool defines_symbol(std::string_view name) const { return has_symbol(name, true); }
  bool imports_symbol(std::string_view name) const { return has_symbol(name, false); }

  /// Returns the strings of the dynamic entries with `tag`, such as DT_NEEDED.
  std::vector<std::string_view> get_dynamic_strings(std::int64_t tag) const;

 private:
  template <class Record>
  std::vector<Record> read_records(std::uint64_t offset, std::uint64_t count) const;
  std::string_view read_string(std::uint64_t table, std::uint64_t offset) const;
  bool has_symbol(std::string_view name, bool is_defined) const;

  std::string_view bytes_;
  std::vector<Elf64_Shdr> sections_;
  std::uint64_t section_name_table_ = 0;
};

}  // namespace offramp
