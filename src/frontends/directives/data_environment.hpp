// The host ranges that have a copy on one device, and the pointers inside them.
#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "frontends/directives/work_batch.hpp"

namespace offramp::directives {

/// The reference counts of one range, or of the members of a structure that OpenMP maps together.
struct Lifetime {
  enum class Owner : std::uint8_t { clauses, declaration, user };

  DeviceMemory memory;  ///< null for a global, and for the user's memory
  std::vector<std::uintptr_t> starts;
  Owner owner = Owner::clauses;     ///< only clauses' mappings end with their references
  std::uint64_t count = 0;          ///< of all references
  std::uint64_t dynamic_count = 0;  ///< those from OpenACC's `enter data`
  bool is_temporary = false;        ///< only a pointer or a descriptor of one region
  // Serial numbers of constructs.
  std::uint64_t created_by = 0;
  std::uint64_t counted_by = 0;
};

/// A pointer whose device copy holds a device address. Copies of the enclosing range skip it.
struct BoundPointer {
  std::uintptr_t host_value = 0;
  std::uintptr_t device_value = 0;
  std::uint64_t attach_count = 0;
  std::string descriptor;  ///< the bytes of its Fortran descriptor when it was bound
};

struct Mapping {
  std::uintptr_t offset;  ///< device address minus host address
  std::shared_ptr<Lifetime> lifetime;
  std::map<std::uintptr_t, BoundPointer> pointers{};  ///< by host address
};

using MappedRange = AddressTable<Mapping>::Entry;

inline std::uintptr_t read_pointer(std::uintptr_t address) {
  std::uintptr_t value = 0;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

/// Not thread-safe.
class DataEnvironment {
 public:
  /// Returns the lowest mapping that overlaps the range, or contains `address` if it is empty.
  MappedRange* find(std::uintptr_t address, std::size_t bytes = 1) {
    return table_.find(address, std::max<std::size_t>(bytes, 1));
  }

  /// Like `find`, but throws if the range is only partly mapped.
  MappedRange* find_whole(std::uintptr_t address, std::size_t bytes);

  /// Also translates the end of a mapping.
  std::optional<std::uintptr_t> find_device_address(std::uintptr_t address);
  std::optional<std::uintptr_t> find_host_address(std::uintptr_t device_address);

  /// Returns the offset of a new device copy of the range, and its memory if it needs any.
  std::pair<std::uintptr_t, DeviceMemory> allocate_copy(WorkBatch& batch, std::uintptr_t address,
                                                        std::size_t bytes, std::size_t alignment);

  /// Requires that no mapping overlaps the range, which is not empty.
  MappedRange& insert(std::uintptr_t address, std::size_t bytes, std::uintptr_t offset,
                      std::shared_ptr<Lifetime> lifetime);

  /// Removes `range` and the ranges that share its lifetime, and returns their memory.
  DeviceMemory erase(MappedRange& range);

  /// Maps a range to device memory that clauses neither allocate nor free. Returns false if a
  /// mapping overlaps it.
  bool associate(std::uintptr_t address, std::size_t bytes, std::uintptr_t device_address,
                 Lifetime::Owner owner);

  /// Registers a `link` variable. It is mapped to the worker's own copy, which functions access.
  void add_link_variable(std::uintptr_t address, std::size_t bytes, std::uintptr_t device_address);

  /// These copy a part of `range`, except for its bound pointers.
  static void upload(WorkBatch& batch, MappedRange& range, std::uintptr_t address,
                     std::size_t bytes);
  static void download(WorkBatch& batch, const MappedRange& range, std::uintptr_t address,
                       std::size_t bytes);

  /// The addresses of empty arrays that data constructs have named. They count as present.
  std::unordered_set<std::uintptr_t> empty_arrays;
  std::uint64_t construct_count = 0;
  std::uint64_t erase_count = 0;

 private:
  AddressTable<Mapping> table_;
  AddressTable<std::uintptr_t> link_offsets_;
};

}  // namespace offramp::directives
