#include "base/host_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <optional>

#include "base/units.hpp"

namespace offramp {
namespace {

namespace fs = std::filesystem;

/// Returns nullopt if `file` is missing or contains "max".
std::optional<std::uint64_t> read_integer(const fs::path& file) {
  std::uint64_t value = 0;
  return std::ifstream{file} >> value ? std::optional{value} : std::nullopt;
}

/// Sums the values of `names` in a file of "name value" lines.
std::uint64_t sum_fields(const fs::path& file, std::initializer_list<std::string_view> names) {
  std::ifstream lines{file};
  std::uint64_t sum = 0;
  std::string name;
  for (std::uint64_t value = 0; lines >> name >> value;) {
    if (std::ranges::contains(names, name)) sum += value;
    lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return sum;
}

struct CgroupFiles {
  std::string_view mount;
  std::array<std::string_view, 2> limits;
  std::string_view usage;
  std::array<std::string_view, 2> page_cache;  // excludes shmem, which is not reclaimable
};

constexpr CgroupFiles cgroup_v1{"sys/fs/cgroup/memory",
                                {"memory.limit_in_bytes", "memory.limit_in_bytes"},
                                "memory.usage_in_bytes",
                                {"total_active_file", "total_inactive_file"}};
constexpr CgroupFiles cgroup_v2{"sys/fs/cgroup",
                                {"memory.max", "memory.high"},
                                "memory.current",
                                {"active_file", "inactive_file"}};

// A container mounts only its own subtree, so missing directories are skipped.
void apply_limits(const fs::path& root, const CgroupFiles& files, fs::path cgroup,
                  std::uint64_t untracked_bytes, HostMemory& memory) {
  const std::uint64_t machine_bytes = memory.total_bytes;
  for (;; cgroup = cgroup.parent_path()) {
    const fs::path directory = root / files.mount / cgroup.relative_path();
    const std::uint64_t limit =
        std::min(read_integer(directory / files.limits[0]).value_or(machine_bytes),
                 read_integer(directory / files.limits[1]).value_or(machine_bytes));
    if (limit < machine_bytes) {
      const std::uint64_t used =
          read_integer(directory / files.usage).value_or(0) + untracked_bytes;
      const std::uint64_t cache =
          sum_fields(directory / "memory.stat", {files.page_cache[0], files.page_cache[1]});
      const std::uint64_t available = subtract_saturating(limit, subtract_saturating(used, cache));
      memory.total_bytes = std::min(memory.total_bytes, limit);
      if (available < memory.available_bytes) memory = {memory.total_bytes, available, cgroup};
    }
    if (!cgroup.has_relative_path()) return;
  }
}

std::uint64_t read_amdgpu_gtt_bytes(const fs::path& root) {
  std::uint64_t used = 0;
  std::error_code ignored_error;
  for (const auto& card : fs::directory_iterator{root / "sys/class/drm", ignored_error}) {
    const std::string name = card.path().filename();
    if (!name.starts_with("card") || name.contains('-')) continue;  // a connector
    used += read_integer(card.path() / "device/mem_info_gtt_used").value_or(0);
  }
  return used;
}

}  // namespace

HostMemory read_host_memory(std::uint64_t untracked_bytes, const fs::path& root) {
  HostMemory memory{sum_fields(root / "proc/meminfo", {"MemTotal:"}) * KiB,
                    sum_fields(root / "proc/meminfo", {"MemAvailable:"}) * KiB};
  untracked_bytes += read_amdgpu_gtt_bytes(root);
  std::ifstream cgroups{root / "proc/self/cgroup"};
  for (std::string id, controllers, cgroup; std::getline(cgroups, id, ':') &&
                                            std::getline(cgroups, controllers, ':') &&
                                            std::getline(cgroups, cgroup);) {
    if (controllers.empty()) apply_limits(root, cgroup_v2, cgroup, untracked_bytes, memory);
    if ((',' + controllers + ',').contains(",memory,")) {
      apply_limits(root, cgroup_v1, cgroup, untracked_bytes, memory);
    }
  }
  return memory;
}

std::uint64_t count_untouched_bytes(const void* start, std::uint64_t bytes) {
  constexpr std::uint64_t min_sampled_bytes = 16 * MiB;
  if (bytes < min_sampled_bytes) return 0;
  // Samples one page in each of `sample_count` equal intervals.
  constexpr std::uint64_t sample_count = 61;
  std::uint64_t untouched_bytes = 0;
  for (std::uint64_t i = 0; i < sample_count; ++i) {
    const std::uint64_t address =
        reinterpret_cast<std::uint64_t>(start) + (bytes / (2 * sample_count) * ((2 * i) + 1));
    unsigned char resident = 1;
    ::mincore(reinterpret_cast<void*>(address / page_bytes * page_bytes), page_bytes, &resident);
    if ((resident & 1) == 0) untouched_bytes += bytes / sample_count;
  }
  return untouched_bytes;
}

}  // namespace offramp
