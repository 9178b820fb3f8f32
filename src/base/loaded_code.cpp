#include "base/loaded_code.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <charconv>
#include <cstdio>
#include <fstream>

#include "base/elf_file.hpp"
#include "base/error.hpp"

namespace offramp {
namespace {

const link_map& get_link_map(const void* address) {
  Dl_info symbol{};
  link_map* object = nullptr;
  if (::dladdr1(address, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) {
    fail(ErrorCode::bad_argument, "address {} is not in the executable or a loaded library",
         address);
  }
  return *object;
}

bool is_executable(const link_map& object) { return *object.l_name == '\0'; }

std::string find_symbol_name(const std::filesystem::path& path, std::uint64_t offset) {
  const ElfFile file{path};
  for (const ElfFile::Symbol& symbol : file.read_symbols()) {
    if (symbol.is_function && symbol.value == offset) return std::string{symbol.name};
  }
  return "";
}

}  // namespace

MappedFile find_mapped_file(const void* address) {
  constexpr std::string_view deleted_suffix = " (deleted)";
  const auto target = reinterpret_cast<std::uint64_t>(address);
  std::ifstream maps{"/proc/thread-self/maps"};
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    const char* dash = std::from_chars(line.data(), line.data() + line.size(), start, 16).ptr;
    std::from_chars(dash + 1, line.data() + line.size(), end, 16);
    const std::size_t path = line.find('/');
    if (target < start || target >= end || path == std::string::npos) continue;
    const bool is_deleted = line.ends_with(deleted_suffix);
    return {line.substr(path, line.size() - path - (is_deleted ? deleted_suffix.size() : 0)),
            is_deleted};
  }
  return {};
}

CodeLocation get_code_location(const void* address) {
  const link_map& object = get_link_map(address);
  CodeLocation location{.offset = reinterpret_cast<std::uint64_t>(address) - object.l_addr};
  if (is_executable(object)) return location;

  const MappedFile file = find_mapped_file(object.l_ld);
  struct stat status{};
  if (file.is_deleted || ::stat(file.path.c_str(), &status) != 0) {
    fail(ErrorCode::bad_argument, "{} has been removed or replaced since it was loaded",
         object.l_name);
  }
  location.library = {file.path.native()};
  if (location.library.view() != file.path.native()) {
    fail(ErrorCode::bad_argument, "the path of {} has {} bytes: the limit is 1024",
         file.path.filename().string(), file.path.native().size());
  }
  location.file_version = std::hash<std::string>{}(fmt::format(
      "{} {} {} {}", status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec));
  return location;
}

const void* get_object_identity(const void* address) { return get_link_map(address).l_ld; }

std::shared_ptr<void> pin_library(const void* address) {
  const link_map& object = get_link_map(address);
  if (is_executable(object)) return nullptr;
  void* handle = ::dlopen(object.l_name, RTLD_LAZY | RTLD_NOLOAD);
  return handle == nullptr ? nullptr : std::shared_ptr<void>{handle, ::dlclose};
}

std::uint64_t get_unload_count() {
  std::uint64_t count = 0;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* result) {
        *static_cast<std::uint64_t*>(result) = info->dlpi_subs;
        return 1;
      },
      &count);
  return count;
}

std::string get_function_name(const void* address) {
  const link_map& object = get_link_map(address);
  const std::uint64_t offset = reinterpret_cast<std::uint64_t>(address) - object.l_addr;
  const MappedFile file =
      is_executable(object) ? MappedFile{"/proc/self/exe"} : find_mapped_file(address);
  std::string symbol = file.is_deleted ? "" : find_symbol_name(file.path, offset);
  if (symbol.empty())
    return fmt::format("{}+{:#x}", find_mapped_file(address).path.filename().string(), offset);
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> demangled{
      __cxxabiv1::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free};
  return demangled ? demangled.get() : symbol;
}

}  // namespace offramp
