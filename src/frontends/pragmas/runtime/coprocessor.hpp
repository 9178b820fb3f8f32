// A CPU worker as a device for the pragmas, with memory that persists across offloads.
#pragma once

#include <offramp/detail/pragma.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <offramp/offramp.hpp>
#include <optional>

#include "base/address_table.hpp"

namespace offramp::pragmas {

/// A range of device addresses.
struct DeviceMemory {
  std::uintptr_t address;
  std::size_t bytes;
  Buffer<char> buffer{};  ///< empty if the worker allocated the memory itself
  std::size_t offset = 0;
  mutable std::atomic<std::uintptr_t> host_pointer = 0;  ///< a persistent pointer's host value

  std::optional<View<char>> find_view(std::uintptr_t start, std::size_t size) const {
    if (buffer.handle() == 0) return std::nullopt;
    return buffer.section(offset + (start - address), size);
  }
};

using MemoryTable = AddressTable<std::shared_ptr<DeviceMemory>>;

/// The device memory for a range that a pointer addresses.
using Association = MemoryTable::Entry;

/// Reference-counts associations: alloc_if increments, and free_if decrements.
class AssociationTable {
 public:
  /// Returns the association that contains the range. Throws UsageError on a partial overlap.
  std::optional<Association> find(std::uintptr_t start, std::size_t bytes, const char* name,
                                  bool adds_reference = false);

  Association add(std::uintptr_t start, const std::shared_ptr<DeviceMemory>& memory);
  void release(std::uintptr_t start);

 private:
  Association* find_containing(std::uintptr_t start, std::size_t bytes, const char* name);

  std::mutex mutex_;
  MemoryTable table_;
};

class Coprocessor {
 public:
  /// Opens the device on first use; it is never closed or reopened. `caller` is an address in the
  /// library whose blocks are likely to run.
  static Coprocessor& get_or_open(int number, const void* caller);

  /// Allocates memory in which the offset `aligned_offset`, possibly out of range, has `alignment`.
  /// A nonzero `host` selects the API's mapping of that range, if its alignment suffices.
  std::shared_ptr<DeviceMemory> allocate(std::size_t bytes, std::size_t alignment,
                                         std::ptrdiff_t aligned_offset = 0,
                                         std::uintptr_t host = 0) const;

  /// For a static or persistent variable. Sets `is_new` if no earlier offload has used it.
  std::shared_ptr<DeviceMemory> get_variable_memory(const offramp_variable& variable, bool& is_new);

  /// Returns the worker's address of a function or static object.
  std::uintptr_t resolve_address(std::uintptr_t address) const;

  const int number;
  const Device device;
  AssociationTable host_associations;
  AssociationTable target_associations;

 private:
  Coprocessor(int device_number, const void* caller);

  Stream helper_stream_{device};
  std::mutex mutex_;
  std::map<std::uintptr_t, std::shared_ptr<DeviceMemory>> statics_;
  MemoryTable persistent_;
  std::uint64_t unload_count_ = 0;
};

}  // namespace offramp::pragmas
