#include "runtime/residency/trackable_memory.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/text.hpp"

namespace offramp {
namespace {

/// Asynchronous I/O, and the drivers of GPUs, network cards and cross-process copies, pin pages.
/// Not all of them count that.
bool may_access_memory(std::string_view file) {
  constexpr std::array harmless_devices{"/dev/shm/", "/dev/pts/",    "/dev/tty",    "/dev/null",
                                        "/dev/zero", "/dev/urandom", "/dev/random", "/dev/console"};
  constexpr std::array interfaces{"[io_uring]", "[aio]", "[userfaultfd]", "[infinibandevent]"};
  if (std::ranges::any_of(interfaces, [&](const char* name) { return file.contains(name); }))
    return true;
  return file.starts_with("/dev/") && std::ranges::none_of(harmless_devices, [&](const char* name) {
           return file.starts_with(name);
         });
}

/// /proc/self has the main thread's descriptors, which are the program's.
bool has_file_that_accesses_memory() {
  std::error_code error;
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd", error}) {
    if (may_access_memory(std::filesystem::read_symlink(entry, error).native())) return true;
    ++count;
  }
  return count == 0;  // they cannot be listed
}

/// RDMA counts what it pins here.
bool has_pinned_pages() {
  std::ifstream status{"/proc/thread-self/status"};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmPin:"))
      return parse_leading_integer(normalize_text(line.substr(6)), 1) != 0;
  }
  return true;
}

}  // namespace

std::optional<ByteRange> find_trackable_mappings(ByteRange range) {
  if (has_pinned_pages() || has_file_that_accesses_memory()) return std::nullopt;
  ByteRange mappings = range;
  std::uint64_t covered_bytes = 0;
  std::ifstream maps{"/proc/thread-self/maps"};
  for (std::string line; std::getline(maps, line);) {
    ByteRange mapping;
    char dash = 0;
    std::string permissions;
    std::string unused;
    std::string inode;
    std::string file;
    std::istringstream{line} >> std::hex >> mapping.begin >> dash >> mapping.end >> permissions >>
        unused >> unused >> inode >> file;
    if (may_access_memory(file)) return std::nullopt;
    if (!mapping.overlaps(range)) continue;
    if (!permissions.ends_with('p') || inode != "0") return std::nullopt;
    mappings = mappings.extend_to(mapping);
    covered_bytes += mapping.intersect(range).size();
  }
  return covered_bytes == range.size() ? std::optional{mappings} : std::nullopt;
}

}  // namespace offramp
