#include "runtime/kernels/kernel_result.hpp"

#include <algorithm>

namespace offramp {
namespace {

std::uint64_t sum_bytes(const std::vector<DeviceRange>& ranges) {
  std::uint64_t total = 0;
  for (const DeviceRange& range : ranges) total += range.bytes;
  return total;
}

/// Calls `copy(range, offset)` for each of `ranges`, and waits for the last returned event.
template <class Copier>
void copy_all(const std::vector<DeviceRange>& ranges, const Copier& copy) {
  Event last_event;
  for (std::uint64_t offset = 0; const DeviceRange& range : ranges) {
    last_event = copy(range, offset);
    offset += range.bytes;
  }
  last_event.wait();
}

}  // namespace

std::uint64_t KernelResult::add_segment(std::uint64_t index) {
  const std::uint64_t length =
      abi::Segments::get_length(index, abi::Segments::get_first_shift(element_bytes_));
  return (segments_[index] = arena_.allocate_nonblocking(length * element_bytes_))->get_address();
}

std::uint64_t KernelResult::add_range(std::uint64_t bytes) {
  return ranges_.emplace_back(arena_.allocate_nonblocking(bytes), 0, bytes).get_address();
}

std::vector<DeviceRange> KernelResult::get_ranges() {
  launch_event.wait();
  std::uint64_t remaining_bytes = std::exchange(appended_count, 0) * element_bytes_;
  for (const auto& [index, segment] : std::exchange(segments_, {})) {
    if (remaining_bytes > 0)
      remaining_bytes -=
          ranges_.emplace_back(segment, 0, std::min(remaining_bytes, segment->get_bytes())).bytes;
  }
  return ranges_;
}

std::uint64_t KernelResult::get_bytes() {
  const std::lock_guard lock{mutex_};
  return sum_bytes(get_ranges());
}

void KernelResult::read(Stream& stream, std::byte* host) {
  const std::lock_guard lock{mutex_};
  copy_all(get_ranges(), [&](const DeviceRange& range, std::uint64_t offset) {
    return stream.download(host + offset, 0, range.get_region(), {range.bytes});
  });
}

DeviceRange KernelResult::gather(Stream& stream) {
  const std::lock_guard lock{mutex_};
  const std::vector<DeviceRange> ranges = get_ranges();
  if (ranges.size() <= 1) return ranges.empty() ? DeviceRange{} : ranges.front();
  const DeviceRange gathered{arena_.allocate(sum_bytes(ranges)), 0, sum_bytes(ranges)};
  copy_all(ranges, [&](const DeviceRange& range, std::uint64_t offset) {
    return stream.copy(gathered.allocation->get_region(offset), range.get_region(), {range.bytes});
  });
  return (ranges_ = {gathered}).front();
}

}  // namespace offramp
