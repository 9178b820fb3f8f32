// A library or executable that the dynamic loader has mapped but not yet relocated.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace offramp::loader {

constexpr std::uint32_t compute_gnu_hash(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const char character : name) hash = (hash * 33) + static_cast<unsigned char>(character);
  return hash;
}

class ElfObject {
 public:
  explicit ElfObject(const link_map& map);

  const link_map& get_link_map() const { return map_; }
  const char* get_path() const { return *map_.l_name != '\0' ? map_.l_name : "/proc/self/exe"; }
  bool has_static_tls_flag() const { return (flags_ & DF_STATIC_TLS) != 0; }

  /// Whether a DT_NEEDED entry starts with `prefix`.
  bool has_dependency(std::string_view prefix) const;

  /// Bloom filter test: false for nearly every undefined name, at the cost of one load.
  bool may_define(std::uint32_t hash) const;

  /// Returns the next definition of `name` after `previous`, or null. Symbol versions share a name.
  Elf64_Sym* find_symbol(std::string_view name, const Elf64_Sym* previous = nullptr) const;

  /// Returns the hashed part of the symbol table, which has all exported definitions.
  std::span<Elf64_Sym> get_symbols() const;

  void* get_address(const Elf64_Sym& symbol) const {
    return reinterpret_cast<void*>(map_.l_addr + symbol.st_value);
  }

  /// Makes later references to the function `name` resolve to `target`. Returns its old address,
  /// or null if that is impossible.
  void* redirect_symbol(std::string_view name, void* target) const;

  /// Returns the relocations that reference a symbol.
  std::span<const Elf64_Rela> get_relocations() const { return relocations_; }
  std::span<const Elf64_Rela> get_plt_relocations() const { return plt_relocations_; }
  const Elf64_Sym& get_symbol(std::uint32_t index) const { return symbols_[index]; }
  std::string_view get_symbol_name(const Elf64_Sym& symbol) const {
    return strings_ + symbol.st_name;
  }

 private:
  const link_map& map_;
  Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const std::uint32_t* gnu_table_ = nullptr;
  const std::uint32_t* sysv_table_ = nullptr;
  std::uint64_t flags_ = 0;
  std::span<const Elf64_Rela> relocations_;
  std::span<const Elf64_Rela> plt_relocations_;
};

/// An object's program headers, read from its file because link_map does not expose them.
class Segments {
 public:
  explicit Segments(const ElfObject& object);

  std::span<const Elf64_Phdr> get_headers() const { return {headers_.data(), count_}; }

  /// Returns the PT_LOAD segment that contains `address`, or null.
  const Elf64_Phdr* find_containing(const void* address) const;

  /// Makes `segment` writable, or restores its original protection. Returns false if mprotect
  /// fails.
  bool set_writable(const Elf64_Phdr& segment, bool writable) const;

 private:
  std::uint64_t base_;
  std::array<Elf64_Phdr, 48> headers_;
  std::size_t count_ = 0;
};

inline constexpr std::uint64_t page_bytes = 4096;

}  // namespace offramp::loader
