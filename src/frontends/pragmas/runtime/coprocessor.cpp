#include "frontends/pragmas/runtime/coprocessor.hpp"

#include <vector>

#include "base/loaded_code.hpp"
#include "frontends/pragmas/runtime/environment.hpp"
#include "frontends/pragmas/runtime/frame.hpp"
#include "frontends/pragmas/runtime/usage_error.hpp"
#include "frontends/worker_calls/raw_memory.hpp"

namespace offramp::pragmas {
namespace {

using namespace worker_calls;

constexpr std::size_t buffer_alignment = 256;

struct ResolveAddress {
  void operator()(void (*code)(), Span<std::uintptr_t> address) const {
    address[0] = reinterpret_cast<std::uintptr_t>(code);
  }
};

struct ZeroFill {
  void operator()(Span<char> bytes) const { std::memset(bytes.data(), 0, bytes.size()); }
};

}  // namespace

Association* AssociationTable::find_containing(std::uintptr_t start, std::size_t bytes,
                                               const char* name) {
  Association* found = table_.find(start, std::max<std::size_t>(bytes, 1));
  if (found == nullptr || found->contains(start, bytes)) return found;
  throw UsageError{
      "the {} bytes of '{}' overlap an allocation of {} bytes on the device only partly; allocate "
      "the whole array first, or free that allocation with free_if(1)",
      bytes, name, found->bytes};
}

std::optional<Association> AssociationTable::find(std::uintptr_t start, std::size_t bytes,
                                                  const char* name, bool adds_reference) {
  const std::lock_guard lock{mutex_};
  Association* found = find_containing(start, bytes, name);
  if (found == nullptr) return std::nullopt;
  if (adds_reference) ++found->reference_count;
  return *found;
}

Association AssociationTable::add(std::uintptr_t start,
                                  const std::shared_ptr<DeviceMemory>& memory) {
  const std::lock_guard lock{mutex_};
  // Another thread may have added the range since `find`.
  Association* found = find_containing(start, memory->bytes, "an array");
  if (found == nullptr) return table_.insert(start, memory->bytes, memory);
  ++found->reference_count;
  return *found;
}

void AssociationTable::release(std::uintptr_t start) {
  const std::lock_guard lock{mutex_};
  Association* found = table_.find(start);
  if (found != nullptr && found->start == start) table_.release(*found);
}

Coprocessor::Coprocessor(int device_number, const void* caller)
    : number{device_number}, device{open_device(device_number)} {
  Frame::prepare(device, nullptr);
  for (const offramp_kernel* kernel : {&transfer_kernel<WriteMemory>, &transfer_kernel<ReadMemory>})
    check(offramp_prepare(device.handle(), kernel, caller));
}

Coprocessor& Coprocessor::get_or_open(int number, const void* caller) {
  static auto& devices = *new std::vector<std::atomic<Coprocessor*>>(get_worker_ordinals().size());
  static std::mutex open_mutex;
  if (devices.empty()) throw Error{OFFRAMP_UNAVAILABLE, "OFFLOAD_DEVICES names no device"};
  if (devices[number] == nullptr) {
    const std::lock_guard lock{open_mutex};
    if (devices[number] == nullptr) devices[number] = new Coprocessor{number, caller};
  }
  return *devices[number];
}

std::shared_ptr<DeviceMemory> Coprocessor::allocate(std::size_t bytes, std::size_t alignment,
                                                    std::ptrdiff_t aligned_offset,
                                                    std::uintptr_t host) const {
  const bool is_aligned =
      alignment <= buffer_alignment && static_cast<std::size_t>(aligned_offset) % alignment == 0;
  Buffer<char> buffer = is_aligned && host != 0
                            ? device.map(std::span{reinterpret_cast<char*>(host), bytes})
                            : device.allocate<char>(is_aligned ? bytes : bytes + alignment);
  const std::uintptr_t start = to_address(buffer.native());
  const std::size_t offset = is_aligned ? 0 : -(start + aligned_offset) % alignment;
  return std::make_shared<DeviceMemory>(start + offset, bytes, std::move(buffer), offset);
}

std::shared_ptr<DeviceMemory> Coprocessor::get_variable_memory(const offramp_variable& variable,
                                                               bool& is_new) {
  const std::uintptr_t address = to_address(variable.address);
  const std::lock_guard lock{mutex_};
  if ((variable.traits & OFFRAMP_IS_STATIC) != 0) {
    if (std::exchange(unload_count_, get_unload_count()) != unload_count_) statics_.clear();
    std::shared_ptr<DeviceMemory>& memory = statics_[address];
    is_new = !memory;
    if (is_new) memory = std::make_shared<DeviceMemory>(resolve_address(address), variable.bytes);
    return memory;
  }
  const std::size_t bytes = std::max<std::size_t>(variable.bytes, 1);
  while (MemoryTable::Entry* entry = persistent_.find(address, bytes)) {
    is_new = entry->start != address || entry->bytes != bytes;
    if (!is_new) return entry->value;
    persistent_.release(*entry);  // an overlapped variable has gone out of scope
  }
  is_new = true;
  auto memory = allocate(bytes, buffer_alignment);
  helper_stream_.launch(&transfer_kernel<ZeroFill>, memory->buffer).wait();
  return persistent_.insert(address, bytes, std::move(memory)).value;
}

std::uintptr_t Coprocessor::resolve_address(std::uintptr_t address) const {
  std::array<std::uintptr_t, 1> found{};
  helper_stream_.launch(&transfer_kernel<ResolveAddress>, make_code_arg(address), out(found))
      .wait();
  return found[0];
}

}  // namespace offramp::pragmas
