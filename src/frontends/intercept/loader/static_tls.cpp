#include "frontends/intercept/loader/static_tls.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "frontends/intercept/loader/system.hpp"

namespace offramp::loader {
namespace {

constinit std::uint64_t required_bytes = 0;

// An executable accesses a library's TLS at a fixed offset, whatever the library's TLS model.
bool has_initial_exec_reference(const ElfObject& library, const ElfObject& program) {
  return std::ranges::any_of(program.get_relocations(), [&](const Elf64_Rela& relocation) {
    return ELF64_R_TYPE(relocation.r_info) == R_X86_64_TPOFF64 &&
           library.find_symbol(program.get_symbol_name(
               program.get_symbol(ELF64_R_SYM(relocation.r_info)))) != nullptr;
  });
}

void restart_with_static_tls(std::uint64_t bytes, std::string_view tunables) {
  std::size_t count = 0;
  while (startup.environment[count] != nullptr) ++count;
  constexpr std::size_t max_path_bytes = 4096;
  const std::size_t list_bytes = (count + 2) * sizeof(char*);
  void* memory =
      map_memory(list_bytes + (2 * max_path_bytes) + tunables.size(), MAP_PRIVATE | MAP_ANONYMOUS);
  if (memory == nullptr) return;

  char* path = static_cast<char*>(memory) + list_bytes;
  char* setting = path + max_path_bytes;
  char* end = setting;
  for (const std::string_view part :
       {tunables_variable, {"="}, tunables, {":"}, static_tls_tunable}) {
    end = std::ranges::copy(part, end).out;
  }
  std::to_chars(end, end + 20, bytes);

  char** environment = static_cast<char**>(memory);
  *std::copy_if(startup.environment, startup.environment + count, environment,
                [&](std::string_view entry) {
                  return !entry.starts_with({setting, tunables_variable.size() + 1});
                }) = setting;
  if (system_call(SYS_readlink, "/proc/self/exe", path, max_path_bytes - 1) > 0) {
    system_call(SYS_execve, path, startup.arguments, environment);
  }
}

}  // namespace

void reserve_static_tls(const ElfObject& object, const ElfObject& program) {
  if (!object.has_static_tls_flag() && !has_initial_exec_reference(object, program)) return;
  const Segments segments{object};
  for (const Elf64_Phdr& segment : segments.get_headers()) {
    if (segment.p_type == PT_TLS) required_bytes += segment.p_memsz + segment.p_align;
  }
  const std::string_view tunables = startup.get_variable(tunables_variable);
  // AT_BASE is 0 if the dynamic loader was run as the command; it has then modified the arguments.
  if (required_bytes > std::max(parse_static_tls_bytes(tunables), std::uint64_t{1024}) &&
      startup.get_auxiliary_value(AT_BASE) != 0) {
    restart_with_static_tls(required_bytes + min_static_tls_bytes, tunables);
  }
}

}  // namespace offramp::loader
