// OpenACC's routines for data and device memory, in their C and Fortran forms.
#include <array>

#include "frontends/directives/openacc_devices.hpp"

namespace offramp::directives {
namespace {

MappedConstruct make_dynamic_construct(const MapClause& clause) {
  return {Standard::openacc, Scope::dynamic,
          clause.address != 0 ? MapClauses{clause} : MapClauses{}};
}

/// The routines that take a host range and a queue.
using RangeRoutine = void*(TargetDevice& device, void* address, std::size_t bytes, int async);

template <std::uint8_t Flags>
void* enter_range(TargetDevice& device, void* address, std::size_t bytes, int async) {
  if (address == nullptr || bytes == 0) return nullptr;
  MappedConstruct construct =
      make_dynamic_construct({.address = to_address(address), .bytes = bytes, .flags = Flags});
  WorkBatch batch = device.start_batch(async);
  device.enter(batch, construct);
  return reinterpret_cast<void*>(construct.clauses.front().device_address);
}

template <std::uint8_t Flags>
void* exit_range(TargetDevice& device, void* address, std::size_t bytes, int async) {
  if (bytes == 0) return nullptr;
  MappedConstruct construct =
      make_dynamic_construct({.address = to_address(address), .bytes = bytes, .flags = Flags});
  WorkBatch batch = device.start_batch(async);
  device.exit(batch, construct);
  return nullptr;
}

template <std::uint8_t Direction>
void* update_range(TargetDevice& device, void* address, std::size_t bytes, int async) {
  MappedConstruct construct = make_dynamic_construct(
      {.address = to_address(address), .bytes = bytes, .flags = Direction | clause_flag::present});
  WorkBatch batch = device.start_batch(async);
  device.update(batch, construct);
  return nullptr;
}

int is_range_present(TargetDevice& device, void* address, std::size_t bytes) {
  return device.access_data([&](DataEnvironment& data) {
    const MappedRange* range = data.find(to_address(address), bytes);
    return range != nullptr && range->contains(to_address(address), bytes) ? 1 : 0;
  });
}

/// gfortran's descriptor of a contiguous array of any rank.
struct FortranArray {
  std::size_t get_bytes() const {
    std::size_t bytes = element_bytes;
    for (const auto& [stride, lower, upper] : std::span{dimensions.data(), rank})
      bytes *= std::max<std::ptrdiff_t>(upper - lower + 1, 0);
    return bytes;
  }

  void* address;
  std::ptrdiff_t offset;
  std::size_t element_bytes;
  int version;
  std::uint8_t rank;
  std::ptrdiff_t span;
  std::array<std::array<std::ptrdiff_t, 3>, 15> dimensions;
};

/// Fortran's forms of a routine that takes a host range, and perhaps a queue.
template <auto Function>
struct FortranForms;

template <class Result, class... Async,
          Result (*Function)(TargetDevice&, void*, std::size_t, Async...)>
struct FortranForms<Function> {
  template <class Size>
  static Result call_with_size(TargetDevice& device, void* address, const Size* bytes,
                               const Async*... async) {
    return Function(device, address, *bytes, *async...);
  }

  static Result call_with_array(TargetDevice& device, const FortranArray* array,
                                const Async*... async) {
    return Function(device, array->address, array->get_bytes(), *async...);
  }

  static void add_all(EntryPointTable& table, const std::string& name) {
    add_device_routine<Function>(table, name);
    add_device_routine<call_with_size<std::int32_t>>(table, name + "_32_h_");
    add_device_routine<call_with_size<std::int64_t>>(table, name + "_64_h_");
    add_device_routine<call_with_array>(table, name + "_array_h_");
  }
};

/// The form of `Function` without its last parameter, `async`.
template <auto Function, class... Parameters>
auto call_synchronously(TargetDevice& device, Parameters... arguments) {
  return Function(device, arguments..., no_queue);
}

template <RangeRoutine* Function>
void add_range_routine(EntryPointTable& table, const std::string& name) {
  FortranForms<&call_synchronously<Function, void*, std::size_t>>::add_all(table, name);
  FortranForms<Function>::add_all(table, name + "_async");
}

template <ClauseRole Role, std::uint8_t Flags = 0>
void change_attachment(TargetDevice& device, void** pointer, int async) {
  MappedConstruct construct = make_dynamic_construct(
      {.address = to_address(pointer), .bytes = sizeof(void*), .role = Role, .flags = Flags});
  WorkBatch batch = device.start_batch(async);
  Role == ClauseRole::attach ? device.enter(batch, construct) : device.exit(batch, construct);
}

template <void (WorkBatch::*Copy)(std::uintptr_t, std::uintptr_t, std::size_t)>
void copy_device_memory(TargetDevice& device, void* to, void* from, std::size_t bytes, int async) {
  if (bytes == 0) return;
  if (to == nullptr || from == nullptr)
    throw DirectiveError{"acc_memcpy: cannot copy {} bytes from {} to {}", bytes, from, to};
  WorkBatch batch = device.start_batch(async);
  (batch.*Copy)(to_address(to), to_address(from), bytes);
  batch.finish();
}

template <auto Function, class... Parameters>
void add_with_async_form(EntryPointTable& table, const std::string& name) {
  add_device_routine<&call_synchronously<Function, Parameters...>>(table, name);
  add_device_routine<Function>(table, name + "_async");
}

void* allocate_device_memory(TargetDevice& device, std::size_t bytes) {
  return bytes > 0 ? device.try_allocate(bytes) : nullptr;
}

void free_device_memory(TargetDevice& device, void* address) { device.free(address); }

void* get_device_pointer(TargetDevice& device, void* address) {
  return device.find_device_pointer(address);
}

void* get_host_pointer(TargetDevice& device, void* address) {
  return device.access_data([&](DataEnvironment& data) {
    return reinterpret_cast<void*>(data.find_host_address(to_address(address)).value_or(0));
  });
}

void map_user_memory(TargetDevice& device, void* host, void* device_address, std::size_t bytes) {
  const bool is_valid = host != nullptr && device_address != nullptr && bytes > 0;
  if (is_valid && device.access_data([&](DataEnvironment& data) {
        return data.associate(to_address(host), bytes, to_address(device_address),
                              Lifetime::Owner::user);
      })) {
    return;
  }
  throw DirectiveError{"acc_map_data: cannot map the {} bytes at {} to {}: {}", bytes, host,
                       device_address, is_valid ? "they are already mapped" : "an argument is 0"};
}

void unmap_user_memory(TargetDevice& device, void* host) {
  if (!device.disassociate(host))
    throw DirectiveError{"acc_unmap_data: {} was not mapped by acc_map_data", host};
}

}  // namespace

void add_openacc_data_routines(EntryPointTable& table) {
  using namespace clause_flag;
  for (const char* name : {"acc_copyin", "acc_pcopyin", "acc_present_or_copyin"})
    add_range_routine<enter_range<to>>(table, name);
  for (const char* name : {"acc_create", "acc_pcreate", "acc_present_or_create"})
    add_range_routine<enter_range<0>>(table, name);
  add_range_routine<exit_range<from>>(table, "acc_copyout");
  add_range_routine<exit_range<from | force>>(table, "acc_copyout_finalize");
  add_range_routine<exit_range<release>>(table, "acc_delete");
  add_range_routine<exit_range<release | force>>(table, "acc_delete_finalize");
  add_range_routine<update_range<to>>(table, "acc_update_device");
  add_range_routine<update_range<from>>(table, "acc_update_self");
  FortranForms<is_range_present>::add_all(table, "acc_is_present");

  add_with_async_form<change_attachment<ClauseRole::attach>, void**>(table, "acc_attach");
  add_with_async_form<change_attachment<ClauseRole::detach>, void**>(table, "acc_detach");
  add_with_async_form<change_attachment<ClauseRole::detach, force>, void**>(table,
                                                                            "acc_detach_finalize");
  const auto add_copy = [&]<auto Copy>(const char* name) {
    add_with_async_form<copy_device_memory<Copy>, void*, void*, std::size_t>(table, name);
  };
  add_copy.operator()<&WorkBatch::upload>("acc_memcpy_to_device");
  add_copy.operator()<&WorkBatch::download>("acc_memcpy_from_device");
  add_copy.operator()<&WorkBatch::copy>("acc_memcpy_device");

  add_device_routine<allocate_device_memory>(table, "acc_malloc");
  add_device_routine<free_device_memory>(table, "acc_free");
  add_device_routine<get_device_pointer>(table, "acc_deviceptr");
  add_device_routine<get_host_pointer>(table, "acc_hostptr");
  add_device_routine<map_user_memory>(table, "acc_map_data");
  add_device_routine<unmap_user_memory>(table, "acc_unmap_data");
}

}  // namespace offramp::directives
