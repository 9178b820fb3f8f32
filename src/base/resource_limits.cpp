#include "base/resource_limits.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/text.hpp"
#include "base/units.hpp"

namespace offramp {
namespace {

std::uint64_t get_soft_limit(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur;
}

std::uint64_t get_address_space_limit() {
  return std::min(get_soft_limit(RLIMIT_AS), get_soft_limit(RLIMIT_DATA));
}

struct sysinfo read_system_info() {
  struct sysinfo info{};
  ::sysinfo(&info);
  return info;
}

std::uint64_t count_user_threads() {
  std::uint64_t count = 0;
  std::error_code ignored_error;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", ignored_error}) {
    struct stat tasks{};
    if (::stat((entry.path() / "task").c_str(), &tasks) == 0 && tasks.st_uid == ::getuid())
      count += subtract_saturating(tasks.st_nlink, 2);  // a link for each thread
  }
  return count;
}

bool is_thread_limit_low() {
  // A job's own processes and threads: a few, and up to three for each core.
  const std::uint64_t needed_count = 32 + (3 * ::get_nprocs());
  const std::uint64_t limit = get_soft_limit(RLIMIT_NPROC);
  return ::getuid() != 0 && limit < needed_count + read_system_info().procs &&
         limit < needed_count + count_user_threads();
}

}  // namespace

bool is_address_space_limited() {
  const std::uint64_t limit = get_address_space_limit();
  return limit != RLIM_INFINITY && limit < read_system_info().totalram;
}

std::uint64_t get_free_address_space() {
  const std::uint64_t limit = get_address_space_limit();
  if (limit == RLIM_INFINITY) return unlimited;
  std::uint64_t page_count = 0;
  std::ifstream{"/proc/self/statm"} >> page_count;
  return subtract_saturating(limit, page_count * ::getpagesize());
}

std::optional<std::string> find_restrictive_limit() {
  constexpr std::uint64_t min_descriptor_count = 32;
  if (is_address_space_limited())
    return fmt::format("ulimit -v or -d is {}", format_bytes(get_address_space_limit()));
  if (is_thread_limit_low()) return fmt::format("ulimit -u is {}", get_soft_limit(RLIMIT_NPROC));
  if (const std::uint64_t limit = get_soft_limit(RLIMIT_NOFILE); limit < min_descriptor_count)
    return fmt::format("ulimit -n is {}", limit);
  return std::nullopt;
}

bool is_within_file_size_limit(std::uint64_t bytes) {
  return bytes <= get_soft_limit(RLIMIT_FSIZE);
}

}  // namespace offramp
