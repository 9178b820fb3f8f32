// OpenMP's device information and device memory routines.
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "frontends/directives/entry_points.hpp"
#include "frontends/directives/openmp_devices.hpp"

namespace offramp::directives {
namespace {

bool is_valid_number(int number) { return is_worker_number(number) || is_host_number(number); }

/// Returns null for the host, and for an invalid number.
TargetDevice* find_worker(int number) {
  return is_worker_number(number) ? &region_runtime->get_device(number) : nullptr;
}

int count_workers() { return region_runtime->get_device_count(); }

constexpr std::string_view host_uid = "OMP_INITIAL_DEVICE";

const char* get_device_uid(int number) {
  if (is_worker_number(number)) return region_runtime->get_device_name(number).c_str();
  return is_host_number(number) ? host_uid.data() : nullptr;
}

int find_device_by_uid(const char* uid) {
  if (uid != nullptr && uid == host_uid) return initial_device;
  for (int number = 0; uid != nullptr && number < count_workers(); ++number) {
    if (region_runtime->get_device_name(number) == uid) return number;
  }
  return invalid_device;
}

/// gfortran returns a pointer to a string of deferred length through two hidden arguments.
template <class Integer>
void get_fortran_uid(const char** text, std::size_t* length, Integer number) {
  *text = number == static_cast<int>(number) ? get_device_uid(static_cast<int>(number)) : nullptr;
  *length = *text != nullptr ? std::strlen(*text) : 0;
}

int find_device_by_fortran_uid(const char* uid, std::size_t length) {
  return find_device_by_uid(std::string{uid, length}.c_str());
}

/// A worker keeps its state, which both kinds of pause allow.
int pause_device(int kind, int number) {
  if (is_host_number(number)) return region_runtime->libgomp.pause_resources(kind);
  return is_worker_number(number) ? 0 : -1;
}

void* allocate_target_memory(std::size_t bytes, int number) {
  if (bytes == 0) return nullptr;
  if (TargetDevice* device = find_worker(number)) return device->try_allocate(bytes);
  return is_host_number(number) ? std::malloc(bytes) : nullptr;
}

void free_target_memory(void* address, int number) {
  if (TargetDevice* device = find_worker(number)) return device->free(address);
  if (is_host_number(number)) std::free(address);
}

void* find_mapped_pointer(const void* address, int number) {
  TargetDevice* device = find_worker(number);
  if (device == nullptr) return is_host_number(number) ? const_cast<void*>(address) : nullptr;
  return device->find_device_pointer(address);
}

int is_mapped(const void* address, int number) {
  if (address == nullptr) return is_valid_number(number) ? 1 : 0;
  return find_mapped_pointer(address, number) != nullptr ? 1 : 0;
}

int is_accessible(const void* address, std::size_t /*bytes*/, int number) {
  return address != nullptr && is_host_number(number) ? 1 : 0;
}

int associate_pointer(const void* host, const void* device_address, std::size_t bytes,
                      std::size_t device_offset, int number) {
  TargetDevice* device = find_worker(number);
  if (device == nullptr || host == nullptr || bytes == 0) return EINVAL;
  return device->access_data([&](DataEnvironment& data) {
    const std::uintptr_t start = to_address(host);
    const std::uintptr_t target = to_address(device_address) + device_offset;
    if (data.associate(start, bytes, target, Lifetime::Owner::user)) return 0;
    const MappedRange& range = *data.find(start, bytes);
    return range.contains(start, bytes) && start + range.value.offset == target ? 0 : EINVAL;
  });
}

int disassociate_pointer(const void* host, int number) {
  TargetDevice* device = find_worker(number);
  return device != nullptr && device->disassociate(host) ? 0 : EINVAL;
}

/// An address on a worker, or on the host if `device` is null.
struct DevicePointer {
  DevicePointer add(std::size_t bytes) const { return {device, address + bytes}; }

  TargetDevice* device;
  std::uintptr_t address;
};

void copy_between_devices(DevicePointer to, DevicePointer from, std::size_t bytes) {
  TargetDevice* device = to.device != nullptr ? to.device : from.device;
  if (bytes == 0) return;
  if (device == nullptr) {
    std::memmove(reinterpret_cast<void*>(to.address), reinterpret_cast<void*>(from.address), bytes);
    return;
  }
  std::vector<char> staged;
  if (from.device != nullptr && from.device != device) {
    staged.resize(bytes);
    WorkBatch batch = from.device->start_batch();
    batch.download(to_address(staged.data()), from.address, bytes);
    batch.finish();
    from = {nullptr, to_address(staged.data())};
  }
  WorkBatch batch = device->start_batch();
  if (from.device == nullptr) batch.upload(to.address, from.address, bytes);
  if (to.device == nullptr) batch.download(to.address, from.address, bytes);
  if (to.device == from.device) batch.copy(to.address, from.address, bytes);
  batch.finish();
}

/// Runs `work` as a task that depends on `count` objects of type `omp_depend_t`.
void defer_after_objects(int count, void* objects, TargetTasks::Step work) {
  constexpr std::size_t object_bytes = 2 * sizeof(void*);
  std::vector<void*> depend{nullptr, reinterpret_cast<void*>(std::intptr_t{count}), nullptr,
                            nullptr, nullptr};
  for (int index = 0; index < count && objects != nullptr; ++index)
    depend.push_back(static_cast<char*>(objects) + (index * object_bytes));
  region_runtime->tasks.defer(depend.size() > 5 ? depend.data() : nullptr, std::move(work));
}

int copy_target_memory(void* to, const void* from, std::size_t bytes, std::size_t to_offset,
                       std::size_t from_offset, int to_number, int from_number) {
  if (!is_valid_number(to_number) || !is_valid_number(from_number)) return EINVAL;
  copy_between_devices({find_worker(to_number), to_address(to) + to_offset},
                       {find_worker(from_number), to_address(from) + from_offset}, bytes);
  return 0;
}

int copy_target_memory_async(void* to, const void* from, std::size_t bytes, std::size_t to_offset,
                             std::size_t from_offset, int to_number, int from_number,
                             int object_count, void* objects) {
  if (!is_valid_number(to_number) || !is_valid_number(from_number)) return EINVAL;
  defer_after_objects(object_count, objects, [=] {
    copy_target_memory(to, from, bytes, to_offset, from_offset, to_number, from_number);
  });
  return 0;
}

/// A copy of a block of a row-major array.
struct BlockCopy {
  struct Dimension {
    std::size_t count;
    std::size_t to_pitch;
    std::size_t from_pitch;
  };

  void run() const {
    std::size_t line_count = 1;
    for (const Dimension& dimension : outer_dimensions) line_count *= dimension.count;
    for (std::size_t line = 0; line < line_count; ++line) {
      DevicePointer target = to;
      DevicePointer source = from;
      for (std::size_t rest = line; const Dimension& dimension : outer_dimensions) {
        target = target.add(rest % dimension.count * dimension.to_pitch);
        source = source.add(rest % dimension.count * dimension.from_pitch);
        rest /= dimension.count;
      }
      copy_between_devices(target, source, line_bytes);
    }
  }

  DevicePointer to;
  DevicePointer from;
  std::size_t line_bytes;
  std::vector<Dimension> outer_dimensions{};  ///< the fastest first
};

int copy_target_block_async(void* to, const void* from, std::size_t element_bytes, int rank,
                            const std::size_t* volume, const std::size_t* to_offsets,
                            const std::size_t* from_offsets, const std::size_t* to_sizes,
                            const std::size_t* from_sizes, int to_number, int from_number,
                            int object_count, void* objects) {
  if (to == nullptr && from == nullptr) return INT_MAX;  // a query of the maximum rank
  if (rank < 1 || !is_valid_number(to_number) || !is_valid_number(from_number)) return EINVAL;
  BlockCopy copy{{find_worker(to_number), to_address(to)},
                 {find_worker(from_number), to_address(from)},
                 volume[rank - 1] * element_bytes};
  std::size_t to_pitch = element_bytes;
  std::size_t from_pitch = element_bytes;
  for (int index = rank - 1; index >= 0; --index) {
    if (index < rank - 1) copy.outer_dimensions.push_back({volume[index], to_pitch, from_pitch});
    copy.to = copy.to.add(to_offsets[index] * to_pitch);
    copy.from = copy.from.add(from_offsets[index] * from_pitch);
    if (__builtin_mul_overflow(to_pitch, to_sizes[index], &to_pitch) ||
        __builtin_mul_overflow(from_pitch, from_sizes[index], &from_pitch)) {
      return EINVAL;
    }
  }
  defer_after_objects(object_count, objects, [copy = std::move(copy)] { copy.run(); });
  return 0;
}

int copy_target_block(void* to, const void* from, std::size_t element_bytes, int rank,
                      const std::size_t* volume, const std::size_t* to_offsets,
                      const std::size_t* from_offsets, const std::size_t* to_sizes,
                      const std::size_t* from_sizes, int to_number, int from_number) {
  // Without dependences, the copy is complete on return.
  return copy_target_block_async(to, from, element_bytes, rank, volume, to_offsets, from_offsets,
                                 to_sizes, from_sizes, to_number, from_number, 0, nullptr);
}

void* fill_target_memory(void* address, int value, std::size_t bytes, int number) {
  if (!is_valid_number(number)) {
    throw DirectiveError{"omp_target_memset: there is no device {}; expected 0 to {}", number,
                         count_workers()};
  }
  TargetDevice* device = find_worker(number);
  if (device == nullptr) return std::memset(address, value, bytes);
  WorkBatch batch = device->start_batch();
  batch.fill(to_address(address), value, bytes);
  batch.finish();
  return address;
}

void* fill_target_memory_async(void* address, int value, std::size_t bytes, int number,
                               int object_count, void* objects) {
  defer_after_objects(object_count, objects,
                      [=] { fill_target_memory(address, value, bytes, number); });
  return address;
}

int pause_device_by_reference(const int* kind, const int* number) {
  return pause_device(*kind, *number);
}

}  // namespace

void add_openmp_routines(EntryPointTable& table) {
  for (const std::string suffix : {"", "_"}) {
    table.add<count_workers>("omp_get_num_devices" + suffix);
    table.add<count_workers>("omp_get_initial_device" + suffix);
    table.add<count_workers>("omp_get_device_num" + suffix);
    table.add<get_default_device>("omp_get_default_device" + suffix);
  }
  table.add<get_device_uid>("omp_get_uid_from_device");
  table.add<get_fortran_uid<std::int32_t>>("omp_get_uid_from_device_");
  table.add<get_fortran_uid<std::int64_t>>("omp_get_uid_from_device_8_");
  table.add<find_device_by_uid>("omp_get_device_from_uid");
  table.add<find_device_by_fortran_uid>("omp_get_device_from_uid_");
  table.add<pause_device>("omp_pause_resource");
  table.add<pause_device_by_reference>("omp_pause_resource_");
  table.add<allocate_target_memory>("omp_target_alloc");
  table.add<free_target_memory>("omp_target_free");
  table.add<find_mapped_pointer>("omp_get_mapped_ptr");
  table.add<is_mapped>("omp_target_is_present");
  table.add<is_accessible>("omp_target_is_accessible");
  table.add<associate_pointer>("omp_target_associate_ptr");
  table.add<disassociate_pointer>("omp_target_disassociate_ptr");
  table.add<copy_target_memory>("omp_target_memcpy");
  table.add<copy_target_memory_async>("omp_target_memcpy_async");
  table.add<copy_target_block>("omp_target_memcpy_rect");
  table.add<copy_target_block_async>("omp_target_memcpy_rect_async");
  table.add<fill_target_memory>("omp_target_memset");
  table.add<fill_target_memory_async>("omp_target_memset_async");
}

}  // namespace offramp::directives
