// Finds reference-counted values by address range.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>

namespace offramp {

inline std::uintptr_t to_address(const volatile void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// The entries' ranges are nonempty and disjoint. Not thread-safe.
template <class Value>
class AddressTable {
 public:
  struct Entry {
    bool contains(std::uintptr_t address, std::size_t size) const {
      return start <= address && address + size <= start + bytes;
    }

    std::uintptr_t start;
    std::size_t bytes;
    Value value;
    std::uint64_t reference_count = 1;
  };

  /// Returns the lowest entry that overlaps the range, or null. `bytes` must be positive.
  Entry* find(std::uintptr_t start, std::size_t bytes = 1) {
    if (const auto exact = by_start_.find(start); exact != by_start_.end()) return &exact->second;
    const auto next = by_end_.upper_bound(start);
    return next != by_end_.end() && next->second->start < start + bytes ? next->second : nullptr;
  }

  /// Requires that no entry overlaps the range.
  Entry& insert(std::uintptr_t start, std::size_t bytes, Value value) {
    Entry& entry = by_start_.try_emplace(start, start, bytes, std::move(value)).first->second;
    return *(by_end_[start + bytes] = &entry);
  }

  /// Releases one reference. The last one erases `entry` and returns its value.
  std::optional<Value> release(Entry& entry) {
    if (--entry.reference_count > 0) return std::nullopt;
    by_end_.erase(entry.start + entry.bytes);
    return std::move(by_start_.extract(entry.start).mapped().value);
  }

 private:
  std::unordered_map<std::uintptr_t, Entry> by_start_;  // the common lookup, in fewest cache lines
  std::map<std::uintptr_t, Entry*> by_end_;
};

}  // namespace offramp
