// The data that a kernel has written to one of its Result parameters.
#pragma once

#include <map>
#include <mutex>
#include <offramp/detail/abi.hpp>
#include <vector>

#include "runtime/arena.hpp"

namespace offramp {

class KernelResult {
 public:
  KernelResult(Arena& arena, std::uint64_t element_bytes)
      : arena_{arena}, element_bytes_{element_bytes} {}

  // Called during the launch. Each returns a device address.
  std::uint64_t add_segment(std::uint64_t index);
  std::uint64_t add_range(std::uint64_t bytes);

  std::uint64_t appended_count = 0;  ///< elements
  Event launch_event;

  // These wait for the launch, and then copy through `stream`.
  std::uint64_t get_bytes();
  void read(Stream& stream, std::byte* host);
  DeviceRange gather(Stream& stream);

 private:
  std::vector<DeviceRange> get_ranges();

  Arena& arena_;
  std::uint64_t element_bytes_;
  std::mutex mutex_;
  std::vector<DeviceRange> ranges_;
  std::map<std::uint64_t, std::shared_ptr<Allocation>> segments_;
};

}  // namespace offramp
