#include "frontends/directives/data_environment.hpp"

#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {
namespace {

/// Calls `copy(address, bytes)` for each part of a range between the bound pointers of `mapping`.
template <class Copy>
void copy_around_pointers(const Mapping& mapping, std::uintptr_t address, std::size_t bytes,
                          const Copy& copy) {
  const std::uintptr_t end = address + bytes;
  for (auto pointer = mapping.pointers.upper_bound(address - sizeof(void*));
       pointer != mapping.pointers.end() && pointer->first < end; ++pointer) {
    if (address < pointer->first) copy(address, pointer->first - address);
    address = pointer->first + sizeof(void*);
  }
  if (address < end) copy(address, end - address);
}

}  // namespace

MappedRange* DataEnvironment::find_whole(std::uintptr_t address, std::size_t bytes) {
  MappedRange* range = find(address, bytes);
  if (range == nullptr || range->contains(address, bytes)) return range;
  throw DirectiveError{
      "the {} bytes at {:#x} are only partly on the device, which has the {} bytes at {:#x}; map "
      "the whole range first",
      bytes, address, range->bytes, range->start};
}

std::optional<std::uintptr_t> DataEnvironment::find_device_address(std::uintptr_t address) {
  const MappedRange* range = find(address);
  if (range == nullptr && address != 0) range = find(address - 1);
  if (range == nullptr) return std::nullopt;
  return address + range->value.offset;
}

std::optional<std::uintptr_t> DataEnvironment::find_host_address(std::uintptr_t device_address) {
  for (std::uintptr_t start = 0; const MappedRange* range = find(start, UINTPTR_MAX - start);) {
    const std::uintptr_t address = device_address - range->value.offset;
    if (address - range->start < range->bytes) return address;
    start = range->start + range->bytes;
  }
  return std::nullopt;
}

std::pair<std::uintptr_t, DeviceMemory> DataEnvironment::allocate_copy(WorkBatch& batch,
                                                                       std::uintptr_t address,
                                                                       std::size_t bytes,
                                                                       std::size_t alignment) {
  if (const auto* link = link_offsets_.find(address);
      link != nullptr && link->contains(address, bytes))
    return {link->value, nullptr};
  // A section keeps its misalignment, because code may rely on the alignment of the whole array.
  const std::size_t padding =
      alignment > RegionDevice::alignment_bytes ? alignment - 1 : address % alignment;
  DeviceMemory memory = batch.allocate(padding + bytes);
  const std::uintptr_t start = to_address(memory.get());
  return {start + ((address - start) % alignment) - address, std::move(memory)};
}

MappedRange& DataEnvironment::insert(std::uintptr_t address, std::size_t bytes,
                                     std::uintptr_t offset, std::shared_ptr<Lifetime> lifetime) {
  lifetime->starts.push_back(address);
  return table_.insert(address, bytes, {offset, std::move(lifetime)});
}

DeviceMemory DataEnvironment::erase(MappedRange& range) {
  ++erase_count;
  const std::shared_ptr<Lifetime> lifetime = range.value.lifetime;
  for (const std::uintptr_t start : lifetime->starts) table_.release(*find(start));
  return std::move(lifetime->memory);
}

bool DataEnvironment::associate(std::uintptr_t address, std::size_t bytes,
                                std::uintptr_t device_address, Lifetime::Owner owner) {
  if (find(address, bytes) != nullptr) return false;
  insert(address, bytes, device_address - address,
         std::make_shared<Lifetime>(Lifetime{.owner = owner}));
  return true;
}

void DataEnvironment::add_link_variable(std::uintptr_t address, std::size_t bytes,
                                        std::uintptr_t device_address) {
  if (link_offsets_.find(address, bytes) == nullptr)
    link_offsets_.insert(address, bytes, device_address - address);
}

void DataEnvironment::upload(WorkBatch& batch, MappedRange& range, std::uintptr_t address,
                             std::size_t bytes) {
  // A binding that nothing holds attached ends when the program stores another value.
  auto& pointers = range.value.pointers;
  for (auto pointer = pointers.lower_bound(address);
       pointer != pointers.end() && pointer->first + sizeof(void*) <= address + bytes;) {
    const bool is_stale = pointer->second.attach_count == 0 &&
                          pointer->second.host_value != read_pointer(pointer->first);
    pointer = is_stale ? pointers.erase(pointer) : std::next(pointer);
  }
  copy_around_pointers(range.value, address, bytes, [&](std::uintptr_t start, std::size_t size) {
    batch.upload(start + range.value.offset, start, size);
  });
}

void DataEnvironment::download(WorkBatch& batch, const MappedRange& range, std::uintptr_t address,
                               std::size_t bytes) {
  copy_around_pointers(range.value, address, bytes, [&](std::uintptr_t start, std::size_t size) {
    batch.download(start, start + range.value.offset, size);
  });
}

}  // namespace offramp::directives
