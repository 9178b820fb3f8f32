#include "frontends/pragmas/runtime/section.hpp"

#include <algorithm>

#include "frontends/pragmas/runtime/usage_error.hpp"

namespace offramp::pragmas {
namespace {

using Axes = std::span<const offramp_axis>;

Axes get_axes(const offramp_section& section) { return Axes{section.axes}.first(section.rank); }

/// A section as contiguous runs of equal length.
class Runs {
 public:
  Runs(const offramp_section& section, const offramp_section& other)
      : outer_{get_axes(section)}, start_{get_extent(section, other).start} {
    bytes_ = outer_.empty() ? count_bytes(other) : outer_.back().stride;
    const auto is_contiguous = [&](const offramp_axis& axis) {
      return axis.count == 1 || axis.step * axis.stride == static_cast<long>(bytes_);
    };
    for (; !outer_.empty() && is_contiguous(outer_.back());
         outer_ = outer_.first(outer_.size() - 1)) {
      bytes_ *= outer_.back().count;
    }
  }

  /// Returns the remainder of the run that contains the section's byte index `position`.
  Range get_remainder(std::size_t position) const {
    auto run = static_cast<long>(position / bytes_);
    std::ptrdiff_t offset = start_;
    for (std::size_t i = outer_.size(); i-- > 0;) {
      offset += run % outer_[i].count * outer_[i].step * outer_[i].stride;
      run /= outer_[i].count;
    }
    return {offset + static_cast<long>(position % bytes_), offset + static_cast<long>(bytes_)};
  }

 private:
  Axes outer_;
  std::ptrdiff_t start_;
  std::size_t bytes_;
};

}  // namespace

Range Range::merge_with(Range other) const {
  if (get_size() == 0 || other.get_size() == 0) return get_size() == 0 ? other : *this;
  return {std::min(start, other.start), std::max(end, other.end)};
}

void check_section(const offramp_section& section, const char* name) {
  constexpr double max_bytes = 0x1p56;
  double capacity = static_cast<double>(section.array_bytes);
  for (const offramp_axis& axis : get_axes(section)) {
    if (axis.count < 0 || axis.step < 1) {
      throw UsageError{
          "'{}' has a length of {} and a stride of {}; expected length >= 0 and stride >= 1", name,
          axis.count, axis.step};
    }
    const double last = static_cast<double>(axis.start) +
                        (static_cast<double>(axis.count - 1) * static_cast<double>(axis.step));
    const auto stride = static_cast<double>(axis.stride);
    if (axis.count > 0 && capacity > 0 && (axis.start < 0 || (last + 1) * stride > capacity)) {
      throw UsageError{
          "[{}:{}] lies outside '{}', which has {} elements in that dimension; a section is "
          "[start:count]",
          axis.start, axis.count, name, capacity / stride};
    }
    if (std::max(last, -static_cast<double>(axis.start)) * stride > max_bytes) {
      throw UsageError{
          "the size of '{}' overflows with [{}:{}]; a length counts elements, not bytes", name,
          axis.start, axis.count};
    }
    capacity = stride;
  }
}

std::size_t count_bytes(const offramp_section& section) {
  std::size_t bytes = section.rank == 0 ? 0 : get_axes(section).back().stride;
  for (const offramp_axis& axis : get_axes(section)) bytes *= axis.count;
  return bytes;
}

Range get_extent(const offramp_section& section, const offramp_section& other) {
  if (section.rank == 0) return {0, static_cast<std::ptrdiff_t>(count_bytes(other))};
  Range range{0, get_axes(section).back().stride};
  for (const offramp_axis& axis : get_axes(section)) {
    range.start += axis.start * axis.stride;
    range.end += (axis.start + ((axis.count - 1) * axis.step)) * axis.stride;
  }
  return count_bytes(section) == 0 ? Range{range.start, range.start} : range;
}

void for_each_run(const offramp_item& item, std::uintptr_t device_base, const CopyFunction& copy) {
  const Runs device_runs{*item.device, *item.host};
  const Runs host_runs{*item.host, *item.device};
  char* host_base = static_cast<char*>(const_cast<void*>(item.host->base));
  const std::size_t total = std::max(count_bytes(*item.device), count_bytes(*item.host));
  for (std::size_t done = 0; done < total;) {
    const Range device = device_runs.get_remainder(done);
    const Range host = host_runs.get_remainder(done);
    const std::size_t bytes = std::min(device.get_size(), host.get_size());
    copy(device_base + device.start, {host_base + host.start, bytes});
    done += bytes;
  }
}

}  // namespace offramp::pragmas
