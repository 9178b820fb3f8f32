#include "frontends/intercept/loader/system.hpp"

#include <elf.h>
#include <sys/mman.h>

#include <cstddef>

namespace offramp::loader {

StartupInfo startup;

namespace {

// glibc passes these to every constructor.
[[gnu::constructor]] void save_startup_info(int /*count*/, char** arguments, char** environment) {
  startup = {arguments, environment};
}

}  // namespace

void* map_memory(std::uint64_t bytes, int flags, long descriptor) {
  const long address =
      system_call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  return address < 0 ? nullptr : reinterpret_cast<void*>(address);
}

std::string_view StartupInfo::get_variable(std::string_view name) const {
  for (char** entry = environment; *entry != nullptr; ++entry) {
    std::string_view text = *entry;
    if (text.size() > name.size() && text.starts_with(name) && text[name.size()] == '=') {
      text.remove_prefix(name.size() + 1);
      return text;
    }
  }
  return {};
}

std::uint64_t StartupInfo::get_auxiliary_value(std::uint64_t type) const {
  char** end = environment;
  while (*end != nullptr) ++end;
  while (*end == nullptr) ++end;  // ld.so leaves extra nulls after removing variables
  for (auto* entry = reinterpret_cast<Elf64_auxv_t*>(end); entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type == type) return entry->a_un.a_val;
  }
  return 0;
}

}  // namespace offramp::loader

// The libc functions that the compiler and the C++ headers require. None is exported.
extern "C" {

void* memmove(void* dst, const void* src, std::size_t bytes) {
  auto* dst_bytes = static_cast<unsigned char*>(dst);
  const auto* src_bytes = static_cast<const unsigned char*>(src);
  for (std::size_t count = 0; count < bytes; ++count) {
    const std::size_t i = dst_bytes < src_bytes ? count : bytes - 1 - count;
    dst_bytes[i] = src_bytes[i];
  }
  return dst;
}

void* memcpy(void* dst, const void* src, std::size_t bytes) { return memmove(dst, src, bytes); }

void* memset(void* dst, int value, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; ++i) static_cast<unsigned char*>(dst)[i] = value;
  return dst;
}

int memcmp(const void* left, const void* right, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; ++i) {
    const int difference =
        static_cast<const unsigned char*>(left)[i] - static_cast<const unsigned char*>(right)[i];
    if (difference != 0) return difference;
  }
  return 0;
}

const void* memchr(const void* text, int value, std::size_t bytes) {
  for (const auto* byte = static_cast<const unsigned char*>(text); bytes > 0; ++byte, --bytes) {
    if (*byte == static_cast<unsigned char>(value)) return byte;
  }
  return nullptr;
}

std::size_t strlen(const char* text) {
  std::size_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}
}
