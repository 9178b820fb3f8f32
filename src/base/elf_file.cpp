#include "base/elf_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/file_descriptor.hpp"

namespace offramp {

template <class Record>
std::vector<Record> ElfFile::read_records(std::uint64_t offset, std::uint64_t count) const {
  if (count == 0 || offset > bytes_.size() || count > (bytes_.size() - offset) / sizeof(Record))
    return {};
  std::vector<Record> records(count);
  std::memcpy(records.data(), &bytes_[offset], count * sizeof(Record));
  return records;
}

ElfFile::ElfFile(const std::filesystem::path& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  if (error) return;
  const FileDescriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get_fd(), 0);
  if (start == MAP_FAILED) return;
  bytes_ = {static_cast<const char*>(start), size};
  if (!bytes_.starts_with(ELFMAG "\2")) return;
  for (const Elf64_Ehdr& header : read_records<Elf64_Ehdr>(0, 1)) {
    sections_ = read_records<Elf64_Shdr>(header.e_shoff, header.e_shnum);
    section_name_table_ = header.e_shstrndx;
  }
}

ElfFile::~ElfFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::string_view ElfFile::read_string(std::uint64_t table, std::uint64_t offset) const {
  if (table >= sections_.size()) return {};
  const std::string_view suffix =
      bytes_.substr(std::min(sections_[table].sh_offset + offset, bytes_.size()));
  return suffix.substr(0, suffix.find('\0'));
}

std::optional<Elf64_Shdr> ElfFile::find_section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, [&](const Elf64_Shdr& section) {
    return read_string(section_name_table_, section.sh_name);
  });
  return found != sections_.end() ? std::optional{*found} : std::nullopt;
}

std::vector<ElfFile::Symbol> ElfFile::read_symbols() const {
  std::vector<Symbol> symbols;
  for (const Elf64_Shdr& table : sections_) {
    if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) continue;
    for (const Elf64_Sym& symbol :
         read_records<Elf64_Sym>(table.sh_offset, table.sh_size / sizeof(Elf64_Sym))) {
      symbols.push_back({read_string(table.sh_link, symbol.st_name), symbol.st_value,
                         symbol.st_shndx != SHN_UNDEF, ELF64_ST_TYPE(symbol.st_info) == STT_FUNC});
    }
  }
  return symbols;
}

bool ElfFile::has_symbol(std::string_view name, bool is_defined) const {
  return std::ranges::any_of(read_symbols(), [&](const Symbol& symbol) {
    return symbol.is_defined == is_defined && symbol.name == name;
  });
}

std::vector<std::string_view> ElfFile::get_dynamic_strings(std::int64_t tag) const {
  std::vector<std::string_view> values;
  const std::optional<Elf64_Shdr> table = find_section(".dynamic");
  if (!table) return values;
  for (const Elf64_Dyn& entry :
       read_records<Elf64_Dyn>(table->sh_offset, table->sh_size / sizeof(Elf64_Dyn))) {
    if (entry.d_tag == tag) values.push_back(read_string(table->sh_link, entry.d_un.d_val));
  }
  return values;
}

}  // namespace offramp
