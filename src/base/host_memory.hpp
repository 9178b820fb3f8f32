// Reads how much host RAM is available to this process, without caching.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace offramp {

struct HostMemory {
  std::uint64_t total_bytes = 0;      ///< physical RAM, or the lowest cgroup limit
  std::uint64_t available_bytes = 0;  ///< includes reclaimable page cache
  std::string limiting_cgroup;  ///< the cgroup that limits `available_bytes`, or "" if none does
};

/// `untracked_bytes` is RAM that GPU drivers hold outside cgroup accounting; amdgpu's is added to
/// it. `root` is the directory that contains proc/ and sys/.
HostMemory read_host_memory(std::uint64_t untracked_bytes = 0,
                            const std::filesystem::path& root = "/");

/// Estimates the non-resident bytes of the range, which consume memory when first written.
std::uint64_t count_untouched_bytes(const void* start, std::uint64_t bytes);

}  // namespace offramp
