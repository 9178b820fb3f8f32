#include "frontends/intercept/loader/elf_object.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "frontends/intercept/loader/system.hpp"

namespace offramp::loader {
namespace {

struct GnuHashTable {
  explicit GnuHashTable(const std::uint32_t* words)
      : bucket_count{words[0]},
        first_symbol{words[1]},
        bloom_size{words[2]},
        bloom_shift{words[3]},
        bloom{reinterpret_cast<const std::uint64_t*>(words + 4)},
        buckets{reinterpret_cast<const std::uint32_t*>(bloom + bloom_size)},
        chains{buckets + bucket_count} {}

  std::uint32_t bucket_count;
  std::uint32_t first_symbol;
  std::uint32_t bloom_size;
  std::uint32_t bloom_shift;
  const std::uint64_t* bloom;
  const std::uint32_t* buckets;
  const std::uint32_t* chains;
};

}  // namespace

ElfObject::ElfObject(const link_map& map) : map_{map} {
  const Elf64_Rela* relocations = nullptr;
  const Elf64_Rela* plt_relocations = nullptr;
  std::uint64_t plt_count = 0;
  std::uint64_t count = 0;
  std::uint64_t relative_count = 0;
  for (const Elf64_Dyn* entry = map.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    // The dynamic loader has added the base address, unless the dynamic section is read-only.
    const std::uint64_t value = entry->d_un.d_val;
    void* address = reinterpret_cast<void*>(value < map.l_addr ? value + map.l_addr : value);
    // clang-format off
    switch (entry->d_tag) {
      case DT_SYMTAB:    symbols_ = static_cast<Elf64_Sym*>(address); break;
      case DT_STRTAB:    strings_ = static_cast<const char*>(address); break;
      case DT_GNU_HASH:  gnu_table_ = static_cast<const std::uint32_t*>(address); break;
      case DT_HASH:      sysv_table_ = static_cast<const std::uint32_t*>(address); break;
      case DT_FLAGS:     flags_ = value; break;
      case DT_RELA:      relocations = static_cast<const Elf64_Rela*>(address); break;
      case DT_RELASZ:    count = value / sizeof(Elf64_Rela); break;
      case DT_RELACOUNT: relative_count = value; break;
      case DT_JMPREL:    plt_relocations = static_cast<const Elf64_Rela*>(address); break;
      case DT_PLTRELSZ:  plt_count = value / sizeof(Elf64_Rela); break;
      default:           break;
    }
    // clang-format on
  }
  if (relative_count < count) relocations_ = {relocations + relative_count, count - relative_count};
  plt_relocations_ = {plt_relocations, plt_count};
}

bool ElfObject::has_dependency(std::string_view prefix) const {
  for (const Elf64_Dyn* entry = map_.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED &&
        std::string_view{strings_ + entry->d_un.d_val}.starts_with(prefix))
      return true;
  }
  return false;
}

bool ElfObject::may_define(std::uint32_t hash) const {
  if (gnu_table_ == nullptr) return sysv_table_ != nullptr;
  const GnuHashTable table{gnu_table_};
  if (table.bucket_count == 0) return false;
  const std::uint64_t word = table.bloom[(hash / 64) & (table.bloom_size - 1)];
  return ((word >> (hash % 64)) & (word >> ((hash >> table.bloom_shift) % 64)) & 1) != 0;
}

Elf64_Sym* ElfObject::find_symbol(std::string_view name, const Elf64_Sym* previous) const {
  const std::uint32_t hash = compute_gnu_hash(name);
  if (!may_define(hash)) return nullptr;
  const auto is_next_match = [&](std::uint32_t index) {
    const Elf64_Sym& symbol = symbols_[index];
    if (symbol.st_shndx == SHN_UNDEF || get_symbol_name(symbol) != name) return false;
    if (&symbol != previous) return previous == nullptr;
    previous = nullptr;
    return false;
  };

  if (gnu_table_ != nullptr) {
    const GnuHashTable table{gnu_table_};
    for (std::uint32_t index = table.buckets[hash % table.bucket_count]; index != 0; ++index) {
      const std::uint32_t entry = table.chains[index - table.first_symbol];
      if ((entry | 1) == (hash | 1) && is_next_match(index)) return &symbols_[index];
      if ((entry & 1) != 0) break;
    }
    return nullptr;
  }

  std::uint32_t sysv_hash = 0;
  for (const char character : name) {
    sysv_hash = (sysv_hash << 4) + static_cast<unsigned char>(character);
    sysv_hash = (sysv_hash ^ ((sysv_hash >> 24) & 0xf0)) & 0x0fffffff;
  }
  const std::uint32_t bucket_count = sysv_table_[0];
  const std::uint32_t* buckets = sysv_table_ + 2;
  if (bucket_count == 0) return nullptr;
  for (auto index = buckets[sysv_hash % bucket_count]; index != 0;
       index = buckets[bucket_count + index]) {
    if (is_next_match(index)) return &symbols_[index];
  }
  return nullptr;
}

std::span<Elf64_Sym> ElfObject::get_symbols() const {
  if (gnu_table_ == nullptr) return {symbols_, sysv_table_ != nullptr ? sysv_table_[1] : 0};
  const GnuHashTable table{gnu_table_};
  std::uint32_t last = 0;
  for (const std::uint32_t first : std::span{table.buckets, table.bucket_count})
    last = std::max(last, first);
  if (last == 0) return {};
  while ((table.chains[last - table.first_symbol] & 1) == 0) ++last;
  return {symbols_ + table.first_symbol, symbols_ + last + 1};
}

void* ElfObject::redirect_symbol(std::string_view name, void* target) const {
  const Segments segments{*this};
  Elf64_Sym* symbol = find_symbol(name);
  const Elf64_Phdr* segment = symbol != nullptr ? segments.find_containing(symbol) : nullptr;
  if (segment == nullptr || !segments.set_writable(*segment, true)) return nullptr;
  void* original = get_address(*symbol);
  symbol->st_value = reinterpret_cast<Elf64_Addr>(target) - map_.l_addr;
  segments.set_writable(*segment, false);
  return original;
}

Segments::Segments(const ElfObject& object) : base_{object.get_link_map().l_addr}, headers_{} {
  const long file = system_call(SYS_open, object.get_path(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  Elf64_Ehdr header{};
  system_call(SYS_pread64, file, &header, sizeof header, 0);
  const std::size_t header_count = std::min<std::size_t>(header.e_phnum, headers_.size());
  const long bytes = system_call(SYS_pread64, file, headers_.data(),
                                 header_count * sizeof(Elf64_Phdr), header.e_phoff);
  count_ = std::max(bytes, 0L) / sizeof(Elf64_Phdr);
  system_call(SYS_close, file);
}

const Elf64_Phdr* Segments::find_containing(const void* address) const {
  const std::uint64_t offset = reinterpret_cast<std::uint64_t>(address) - base_;
  for (const Elf64_Phdr& segment : get_headers()) {
    if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

bool Segments::set_writable(const Elf64_Phdr& segment, bool writable) const {
  // Keep PROT_EXEC throughout: a W^X policy would refuse to restore it.
  const int protection = PROT_READ | (writable || (segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  const std::uint64_t first = base_ + segment.p_vaddr;
  const std::uint64_t page = first & -page_bytes;
  return system_call(SYS_mprotect, page, first - page + segment.p_memsz, protection) == 0;
}

}  // namespace offramp::loader
