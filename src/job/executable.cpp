#include "job/executable.hpp"

#include <elf.h>
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

namespace offramp {
namespace {

bool is_static_executable(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  Elf64_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  if (std::string_view{reinterpret_cast<char*>(header.e_ident), SELFMAG} != ELFMAG) return false;
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (Elf64_Phdr segment{}; header.e_phnum-- > 0;) {
    file.read(reinterpret_cast<char*>(&segment), sizeof segment);
    if (segment.p_type == PT_INTERP) return false;
  }
  return header.e_type == ET_EXEC || header.e_entry != 0;  // a library has neither
}

}  // namespace

std::optional<std::string> find_interception_obstacle(const std::string& file) {
  using std::filesystem::perms;
  if (is_static_executable(file)) return file + " is statically linked; link it to a shared BLAS";
  std::error_code error;
  const auto status = std::filesystem::status(file, error);
  if (!error && (status.permissions() & (perms::set_uid | perms::set_gid)) != perms::none) {
    return file + " is set-user-ID or set-group-ID, so the dynamic loader ignores LD_AUDIT";
  }
  return std::nullopt;
}

std::string describe_locked_library(std::string_view library) {
  return fmt::format(
      "cannot intercept {}: its symbol table is in its code segment, which this system keeps "
      "read-only; relink it with -z separate-code",
      library);
}

}  // namespace offramp
