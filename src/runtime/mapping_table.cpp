#include "runtime/mapping_table.hpp"

#include "base/error.hpp"

namespace offramp {

void check_host_range(const void* host, std::uint64_t bytes) {
  constexpr std::uint64_t address_limit = std::uint64_t{1} << 56;
  if (bytes != 0 && host == nullptr)
    fail(ErrorCode::bad_argument, "the host pointer is null, with a size of {} bytes", bytes);
  if (bytes > subtract_saturating(address_limit, to_address(host))) {
    fail(ErrorCode::bad_argument, "a size of {} bytes has overflowed, or is negative", bytes);
  }
}

DeviceRange MappingTable::map(const void* host, std::uint64_t bytes) {
  std::shared_ptr<Allocation> allocation;
  for (;; allocation = arena_.allocate(bytes)) {  // allocation can be slow, so it runs unlocked
    const std::lock_guard lock{mutex_};
    if (Table::Entry* mapping = find_containing(host, bytes)) {
      ++mapping->reference_count;
      return {mapping->value, to_address(host) - mapping->start, bytes};
    }
    if (allocation) return {table_.insert(to_address(host), bytes, allocation).value, 0, bytes};
  }
}

bool MappingTable::unmap(const void* host) {
  const std::lock_guard lock{mutex_};
  return table_.release(*table_.find(to_address(host))).has_value();
}

std::optional<DeviceRange> MappingTable::find(const void* host, std::uint64_t bytes) {
  if (bytes == 0) return DeviceRange{};
  const std::lock_guard lock{mutex_};
  const Table::Entry* mapping = find_containing(host, bytes);
  if (mapping == nullptr) return std::nullopt;
  return DeviceRange{mapping->value, to_address(host) - mapping->start, bytes};
}

DeviceRange MappingTable::at(const void* host, std::uint64_t bytes) {
  if (auto range = find(host, bytes)) return std::move(*range);
  fail(ErrorCode::not_mapped, "the {} bytes at {} are not mapped on this device", bytes, host);
}

MappingTable::Table::Entry* MappingTable::find_containing(const void* host, std::uint64_t bytes) {
  check_host_range(host, bytes);
  Table::Entry* mapping = table_.find(to_address(host), bytes);
  if (mapping == nullptr || mapping->contains(to_address(host), bytes)) return mapping;
  fail(ErrorCode::not_mapped, "the {} bytes at {} are only partly within the {} mapped at {:#x}",
       bytes, host, mapping->bytes, mapping->start);
}

}  // namespace offramp
