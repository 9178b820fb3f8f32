// Maps host address ranges to memory on one device.
#pragma once

#include <mutex>
#include <optional>

#include "base/address_table.hpp"
#include "runtime/arena.hpp"

namespace offramp {

/// A range that partly overlaps a mapped one always throws `not_mapped`.
class MappingTable {
 public:
  explicit MappingTable(Arena& arena) : arena_{arena} {}

  /// Adds a reference to the mapping that contains the range, and creates it if there is none.
  DeviceRange map(const void* host, std::uint64_t bytes);

  /// Releases the reference of one `map`. Returns true if it was the last.
  bool unmap(const void* host);

  std::optional<DeviceRange> find(const void* host, std::uint64_t bytes);

  /// As `find`, but throws `not_mapped` if the range is not mapped.
  DeviceRange at(const void* host, std::uint64_t bytes);

 private:
  using Table = AddressTable<std::shared_ptr<Allocation>>;

  Table::Entry* find_containing(const void* host, std::uint64_t bytes);

  Arena& arena_;
  std::mutex mutex_;
  Table table_;
};

/// Throws `bad_argument` for a null pointer with a size, or a range that wraps around.
void check_host_range(const void* host, std::uint64_t bytes);

}  // namespace offramp
