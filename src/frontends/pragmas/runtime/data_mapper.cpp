#include "frontends/pragmas/runtime/data_mapper.hpp"

#include <bit>
#include <ranges>

#include "frontends/pragmas/runtime/usage_error.hpp"
#include "frontends/worker_calls/raw_memory.hpp"

namespace offramp::pragmas {
namespace {

using namespace worker_calls;

constexpr std::size_t max_frame_value_bytes = 1024;
constexpr std::size_t default_alignment = 64;

void check_item(const offramp_item& item) {
  for (const offramp_section* section : {item.device, item.host, item.alloc}) {
    if (section != nullptr) check_section(*section, item.name);
  }
  const bool both_have_sizes = item.device->rank > 0 && item.host->rank > 0;
  if (both_have_sizes && count_bytes(*item.device) != count_bytes(*item.host)) {
    throw UsageError{
        "'{}' has {} bytes on the device and {} on the host; both sides of 'into' need the same "
        "size",
        item.name, count_bytes(*item.device), count_bytes(*item.host)};
  }
  for (const offramp_section* section : {item.device, item.host}) {
    if (section->array_bytes != 0 && count_bytes(item) > section->array_bytes) {
      throw UsageError{
          "'{}' has {} bytes, but the other side of 'into' has only {}; specify a section",
          item.name, count_bytes(item), section->array_bytes};
    }
  }
  if (item.align != 0 && !std::has_single_bit(static_cast<unsigned long>(item.align))) {
    throw UsageError{"'{}' has align({}); it must be a power of two", item.name, item.align};
  }
  if (has_trait(item, OFFRAMP_COPY_IN | OFFRAMP_COPY_OUT) && item.host->base == nullptr &&
      count_bytes(item) > 0) {
    throw UsageError{
        "'{}' is null on the host, with {} bytes to copy; allocate it, or give it length(0)",
        item.name, count_bytes(item)};
  }
}

/// A variable and a pointer into it have separate device memory, so their results would conflict.
void check_aliases(const offramp_pragma& pragma) {
  const auto get_output_range = [](const offramp_item& item) {
    return has_trait(item, OFFRAMP_COPY_OUT)
               ? get_extent(*item.host, *item.device).shift_by(to_address(item.host->base))
               : Range{};
  };
  for (const offramp_item& pointer : get_items(pragma)) {
    if (!has_trait(pointer, OFFRAMP_IS_POINTER) || !has_trait(pointer, OFFRAMP_COPY_OUT)) continue;
    for (const offramp_item& variable : get_items(pragma)) {
      if (has_trait(variable, OFFRAMP_IS_POINTER) ||
          !get_output_range(pointer).overlaps(get_output_range(variable)))
        continue;
      throw UsageError{
          "'{0}' points into '{1}', and both are copied back; use one of them, or write in({1})",
          pointer.name, variable.name};
    }
  }
}

}  // namespace

DataMapper::~DataMapper() {
  for (auto&& [item, storage] : std::views::zip(get_items(pragma_), item_storage_)) {
    if (storage.holds_reference) get_associations(item).release(storage.association);
  }
}

void DataMapper::map_all() {
  for (const offramp_item& item : get_items(pragma_)) check_item(item);
  check_aliases(pragma_);
  variable_storage_.reserve(pragma_.variable_count);
  for (const offramp_variable& variable : get_variables(pragma_)) {
    variable_storage_.push_back(map_variable(variable));
    frame_.bind(variable_storage_.size() - 1, variable_storage_.back().address);
  }
  item_storage_.resize(pragma_.item_count);
  for (const bool allocates : {true, false}) {  // one clause may use what a later one allocates
    for (auto&& [item, storage] : std::views::zip(get_items(pragma_), item_storage_)) {
      if ((item.alloc_if != 0) != allocates) continue;
      has_trait(item, OFFRAMP_IS_POINTER) ? map_pointer(item, storage) : map_value(item, storage);
    }
  }
}

DataMapper::VariableStorage DataMapper::map_variable(const offramp_variable& variable) {
  const bool is_persistent = (variable.traits & (OFFRAMP_IS_STATIC | OFFRAMP_IS_PERSISTENT)) != 0;
  if (!is_persistent && variable.bytes <= max_frame_value_bytes)
    return {frame_.reserve(variable.bytes)};
  bool is_new = true;
  const DeviceMemory& memory =
      *in_use_.emplace_back(is_persistent ? device_.get_variable_memory(variable, is_new)
                                          : device_.allocate(variable.bytes, default_alignment));
  return {memory.address, &memory, is_new};
}

void DataMapper::map_value(const offramp_item& item, ItemStorage& storage) {
  const std::uintptr_t address = get_device_address(item);
  if (has_trait(item, OFFRAMP_IS_FUNCTION_POINTER)) {
    const auto function = *static_cast<const volatile std::uintptr_t*>(item.address);
    if (has_trait(item, OFFRAMP_COPY_IN))
      frame_.send_pointer(address, function == 0 ? 0 : device_.resolve_address(function));
  } else if (variable_storage_[item.variable].memory != nullptr &&
             count_bytes(item) > max_frame_value_bytes) {
    storage = {address, variable_storage_[item.variable].memory};
  } else {
    for_each_run(item, address, [&](std::uintptr_t device, std::span<char> host) {
      if (has_trait(item, OFFRAMP_COPY_IN)) frame_.send(device, host.data(), host.size());
      if (has_trait(item, OFFRAMP_COPY_OUT)) frame_.fetch(host.data(), device, host.size());
    });
  }
}

void DataMapper::map_pointer(const offramp_item& item, ItemStorage& storage) {
  const bool allocates = item.alloc_if != 0;
  if (allocates && has_trait(item, OFFRAMP_PREALLOCATED)) return;
  const std::uintptr_t pointer = to_address(item.device->base);
  const Range range = allocates ? get_allocation_range(item) : get_extent(*item.device, *item.host);
  const bool copies = has_trait(item, OFFRAMP_COPY_IN | OFFRAMP_COPY_OUT);
  // A pointer that an earlier call left at this stack address refers to another array.
  const VariableStorage& variable = variable_storage_[item.variable];
  const std::uintptr_t previous_pointer =
      variable.memory != nullptr ? variable.memory->host_pointer.load() : 0;
  const bool is_stale = previous_pointer != 0 && previous_pointer != pointer;

  if (allocates && range.get_size() > 0) {
    bind_association(item, storage, allocate(item, range), true);
  } else if (const auto found =
                 get_associations(item).find(pointer + range.start, range.get_size(), item.name)) {
    bind_association(item, storage, *found, false);
    if (allocates) storage.association = 0;  // it holds no reference to release
  } else if (has_trait(item, OFFRAMP_TARGETPTR)) {
    bind_association(item, storage, {pointer, 0, std::make_shared<DeviceMemory>(pointer, 0)},
                     false);
  } else if (allocates || (pointer == 0 && range.get_size() == 0)) {
    if (!copies && !is_stale) return;
  } else if (copies || item.free_if != 0 ||
             (has_trait(item, OFFRAMP_HAS_ALLOC_IF) && (variable.is_new || is_stale))) {
    throw UsageError{
        "'{0}' has alloc_if(0), but mic:{1} has no memory allocated for it; allocate it first, "
        "with nocopy({0} : length(n) alloc_if(1) free_if(0))",
        item.name, device_.number};
  } else if (!is_stale) {
    return;  // the device keeps its current value
  }
  send_pointer(item, storage.base);
}

// Threads that share a persistent pointer may need different values, so each block gets a copy.
void DataMapper::send_pointer(const offramp_item& item, std::uintptr_t value) {
  const offramp_variable& variable = pragma_.variables[item.variable];
  if ((variable.traits & OFFRAMP_IS_PERSISTENT) == 0 || variable.bytes != sizeof value) {
    return frame_.send_pointer(get_device_address(item), value);
  }
  variable_storage_[item.variable].memory->host_pointer =
      value != 0 ? to_address(item.device->base) : 0;
  const std::uintptr_t private_copy = frame_.reserve(sizeof value);
  frame_.send_pointer(private_copy, value);
  frame_.bind(item.variable, private_copy);
  frame_.add_device_copy(get_device_address(item), private_copy, sizeof value);
}

Association DataMapper::allocate(const offramp_item& item, Range range) {
  const std::size_t alignment = std::max<std::size_t>(item.align, default_alignment);
  AssociationTable& associations = get_associations(item);
  if (has_trait(item, OFFRAMP_TARGETPTR)) {
    auto memory = device_.allocate(range.get_size(), alignment, -range.start);
    return associations.add(memory->address, memory);
  }
  if (item.device->base == nullptr) {
    throw UsageError{
        "'{}' is null on the host, so it cannot be associated with device memory; allocate it, or "
        "add 'targetptr'",
        item.name};
  }
  const std::uintptr_t start = to_address(item.device->base) + range.start;
  if (const auto shared =
          associations.find(start, range.get_size(), item.name, /*adds_reference=*/true))
    return *shared;
  return associations.add(start,
                          device_.allocate(range.get_size(), alignment, -range.start, start));
}

void DataMapper::bind_association(const offramp_item& item, ItemStorage& storage,
                                  const Association& association, bool holds_reference) {
  const bool is_new_target = holds_reference && has_trait(item, OFFRAMP_TARGETPTR);
  storage = {is_new_target
                 ? association.start - get_allocation_range(item).start
                 : association.value->address + (to_address(item.device->base) - association.start),
             in_use_.emplace_back(association.value).get(), association.start, holds_reference};
}

void DataMapper::adopt_preallocated(const Stream& stream, bool after_block) {
  for (auto&& [item, storage] : std::views::zip(get_items(pragma_), item_storage_)) {
    if (!has_trait(item, OFFRAMP_PREALLOCATED) || item.alloc_if == 0 ||
        has_trait(item, OFFRAMP_COPY_IN) == after_block)
      continue;
    std::uintptr_t pointer = 0;
    download_raw(stream, {reinterpret_cast<char*>(&pointer), sizeof pointer},
                 get_device_address(item))
        .wait();
    const Range range = get_allocation_range(item);
    if (pointer == 0 && range.get_size() > 0) {
      throw UsageError{
          "'{}' is 'preallocated', but null on the device; allocate it in this block or an earlier "
          "one",
          item.name};
    }
    storage.base = pointer;
    if (range.get_size() == 0) continue;
    const auto memory = in_use_.emplace_back(
        std::make_shared<DeviceMemory>(pointer + range.start, range.get_size()));
    storage.memory = memory.get();
    if (has_trait(item, OFFRAMP_TARGETPTR)) continue;  // a target pointer needs no association
    storage.association =
        get_associations(item).add(to_address(item.device->base) + range.start, memory).start;
    storage.holds_reference = true;
  }
}

Range DataMapper::get_allocation_range(const offramp_item& item) const {
  Range range;
  for (const offramp_item& other : get_items(pragma_)) {
    if (other.address != item.address) continue;
    range = range.merge_with(get_extent(*other.device, *other.host));
    if (other.alloc != nullptr) range = range.merge_with(get_extent(*other.alloc, *other.host));
  }
  // Pointers into one array, as for a stencil, share its memory.
  for (Range before; !has_trait(item, OFFRAMP_TARGETPTR | OFFRAMP_PREALLOCATED) &&
                     range.get_size() != before.get_size();) {
    before = range;
    for (const offramp_item& other : get_items(pragma_)) {
      if (!has_trait(other, OFFRAMP_IS_POINTER) || other.alloc_if == 0 ||
          has_trait(other, OFFRAMP_TARGETPTR | OFFRAMP_PREALLOCATED))
        continue;
      const Range extent =
          get_extent(*other.device, *other.host)
              .shift_by(to_address(other.device->base) - to_address(item.device->base));
      if (range.overlaps(extent)) range = range.merge_with(extent);
    }
  }
  return range;
}

void DataMapper::enqueue_copies(const Stream& stream, int direction) const {
  for (auto&& [item, storage] : std::views::zip(get_items(pragma_), item_storage_)) {
    if (storage.memory == nullptr || !has_trait(item, direction)) continue;
    for_each_run(item, storage.base, [&](std::uintptr_t device, std::span<char> host) {
      const BufferView view = storage.memory->find_view(device, host.size());
      direction == OFFRAMP_COPY_IN ? upload_raw(stream, device, host, view)
                                   : download_raw(stream, host, device, view);
    });
  }
}

void DataMapper::commit() {
  for (auto&& [item, storage] : std::views::zip(get_items(pragma_), item_storage_)) {
    if (item.free_if != 0 && storage.association != 0)
      get_associations(item).release(storage.association);
    if (item.alloc_if != 0 && has_trait(item, OFFRAMP_TARGETPTR)) {
      *reinterpret_cast<std::uintptr_t*>(to_address(item.address)) = storage.base;
    }
  }
  item_storage_.clear();
}

std::uintptr_t DataMapper::get_device_address(const offramp_item& item) const {
  return variable_storage_[item.variable].address +
         (to_address(item.address) - to_address(pragma_.variables[item.variable].address));
}

AssociationTable& DataMapper::get_associations(const offramp_item& item) const {
  return has_trait(item, OFFRAMP_TARGETPTR) ? device_.target_associations
                                            : device_.host_associations;
}

}  // namespace offramp::pragmas
