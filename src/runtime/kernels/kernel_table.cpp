#include "runtime/kernels/kernel_table.hpp"

#include <atomic>

#include "base/loaded_code.hpp"

namespace offramp {
namespace {

constinit std::atomic<std::uint32_t> last_serial = 0;

std::uint32_t get_serial(const offramp_kernel& kernel) {
  const std::atomic_ref serial{kernel.serial};
  if (std::uint32_t unassigned = 0; serial == 0)
    serial.compare_exchange_strong(unassigned, ++last_serial);
  return serial;
}

/// Returns a permanent copy of `name`: events and errors outlive a kernel's library and device.
const char* intern_name(const std::string& name) {
  struct InternedName {
    std::string text;
    const InternedName* next;
  };
  static constinit std::atomic<const InternedName*> head = nullptr;  // lock-free, for fork safety
  for (const InternedName* existing = head; existing != nullptr; existing = existing->next) {
    if (existing->text == name) return existing->text.c_str();
  }
  auto* node = new InternedName{name, head};
  while (!head.compare_exchange_weak(node->next, node)) {
  }
  return node->text.c_str();
}

}  // namespace

KernelTable::KernelTable(Device& device, std::function<void()> drain)
    : device_{device}, drain_{std::move(drain)}, last_unload_count_{get_unload_count()} {}

KernelTable::Entry KernelTable::resolve_kernel(const offramp_kernel& kernel) {
  const std::uint32_t serial = get_serial(kernel);
  auto& cache_slot = cache_[serial % cache_.size()];
  if (const auto* cached = cache_slot.load(); cached != nullptr && cached->first == serial)
    return cached->second;
  const std::lock_guard lock{mutex_};
  auto existing = by_serial_.find(serial);
  if (existing == by_serial_.end()) {
    const Entry entry = is_source_kernel(kernel)
                            ? Entry{device_.resolve_code(&kernel), kernel.name, false}
                            : resolve_entry(&kernel, kernel.name);
    existing = by_serial_.emplace(serial, entry).first;
  }
  cache_slot = &*existing;
  return existing->second;
}

KernelTable::Entry KernelTable::resolve_code(const void* code) {
  const std::lock_guard lock{mutex_};
  const auto existing = by_address_.find(code);
  if (existing != by_address_.end() &&
      (!existing->second.is_in_library || get_unload_count() == last_unload_count_)) {
    return existing->second;
  }
  const Entry entry = resolve_entry(code, get_function_name(code));
  return by_address_[code] = entry;
}

KernelTable::Entry KernelTable::resolve_entry(const void* code, const std::string& name) {
  const bool is_in_library = pin_library(code) != nullptr;
  if (const std::uint64_t unload_count = get_unload_count();
      is_in_library && unload_count != last_unload_count_) {
    drain_();
    by_address_.clear();
    address_offsets_.clear();
    last_unload_count_ = unload_count;
  }
  const auto* address = static_cast<const char*>(code);
  auto address_offset = address_offsets_.find(get_object_identity(code));
  if (address_offset == address_offsets_.end()) {
    address_offset = address_offsets_
                         .emplace(get_object_identity(code),
                                  static_cast<const char*>(device_.resolve_code(code)) - address)
                         .first;
  }
  return {address + address_offset->second, intern_name(name), is_in_library};
}

}  // namespace offramp
