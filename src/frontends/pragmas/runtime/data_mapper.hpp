// Implements one offload's data clauses: assigns device memory to its variables and arrays.
#pragma once

#include <span>
#include <vector>

#include "frontends/pragmas/runtime/coprocessor.hpp"
#include "frontends/pragmas/runtime/frame.hpp"
#include "frontends/pragmas/runtime/section.hpp"

namespace offramp::pragmas {

inline bool has_trait(const offramp_item& item, int traits) { return (item.traits & traits) != 0; }

inline std::span<const offramp_item> get_items(const offramp_pragma& pragma) {
  return {pragma.items, static_cast<std::size_t>(pragma.item_count)};
}

inline std::span<const offramp_variable> get_variables(const offramp_pragma& pragma) {
  return {pragma.variables, static_cast<std::size_t>(pragma.variable_count)};
}

inline std::size_t count_bytes(const offramp_item& item) {
  return std::max(count_bytes(*item.device), count_bytes(*item.host));
}

/// The destructor rolls back the allocations unless `commit` was called.
class DataMapper {
 public:
  DataMapper(const offramp_pragma& pragma, Coprocessor& device, Frame& frame,
             std::vector<std::shared_ptr<DeviceMemory>>& in_use)
      : pragma_{pragma}, device_{device}, frame_{frame}, in_use_{in_use} {}
  DataMapper(const DataMapper&) = delete;
  DataMapper& operator=(const DataMapper&) = delete;
  ~DataMapper();

  /// Finds or allocates all memory, records it in `in_use`, and fills the frame. Enqueues nothing.
  void map_all();

  /// For pointers that device code has allocated. Reading them waits for `stream`.
  void adopt_preallocated(const Stream& stream, bool after_block);

  /// `direction` is OFFRAMP_COPY_IN or OFFRAMP_COPY_OUT. Host memory must outlive the copies.
  void enqueue_copies(const Stream& stream, int direction) const;

  /// Applies each free_if, and sets the host's target pointers.
  void commit();

 private:
  struct VariableStorage {
    std::uintptr_t address;
    const DeviceMemory* memory = nullptr;  ///< null for a variable in the frame
    bool is_new = true;
  };

  /// The device memory of an item's elements.
  struct ItemStorage {
    std::uintptr_t base = 0;
    const DeviceMemory* memory = nullptr;  ///< null if the item needs no copy outside the frame
    std::uintptr_t association = 0;
    bool holds_reference = false;
  };

  VariableStorage map_variable(const offramp_variable& variable);
  void map_value(const offramp_item& item, ItemStorage& storage);
  void map_pointer(const offramp_item& item, ItemStorage& storage);
  void send_pointer(const offramp_item& item, std::uintptr_t value);
  void bind_association(const offramp_item& item, ItemStorage& storage,
                        const Association& association, bool holds_reference);
  Association allocate(const offramp_item& item, Range range);
  Range get_allocation_range(const offramp_item& item) const;
  std::uintptr_t get_device_address(const offramp_item& item) const;
  AssociationTable& get_associations(const offramp_item& item) const;

  const offramp_pragma& pragma_;
  Coprocessor& device_;
  Frame& frame_;
  std::vector<std::shared_ptr<DeviceMemory>>& in_use_;
  std::vector<VariableStorage> variable_storage_;
  std::vector<ItemStorage> item_storage_;
};

}  // namespace offramp::pragmas
