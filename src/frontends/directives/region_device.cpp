#include "frontends/directives/region_device.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstring>

#include "frontends/worker_calls/raw_memory.hpp"

namespace offramp::directives {
namespace {

using namespace worker_calls;

constexpr std::size_t max_background_streams = 4;

struct WriteValue {
  void operator()(std::uintptr_t to, const char* from, std::size_t bytes) const {
    std::memcpy(reinterpret_cast<void*>(to), from, bytes);
  }
};
struct WriteWord {
  void operator()(std::uintptr_t to, std::uint64_t word, std::size_t bytes) const {
    std::memcpy(reinterpret_cast<void*>(to), &word, bytes);
  }
};
struct MoveMemory {
  void operator()(std::uintptr_t to, std::uintptr_t from, std::size_t bytes) const {
    std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), bytes);
  }
};
struct FillMemory {
  void operator()(std::uintptr_t to, int value, std::size_t bytes) const {
    std::memset(reinterpret_cast<void*>(to), value, bytes);
  }
};

using Code = void (*)();

struct ReadStaticObject {
  void operator()(Code object, Span<char> to) const {
    std::memcpy(to.data(), reinterpret_cast<const void*>(object), to.size());
  }
};

// In the worker, these are its own libgomp's functions.
constinit Libgomp::RunTask* run_worker_task = nullptr;
constinit Libgomp::StartTeams* start_worker_teams = nullptr;

struct ConfigureWorker {
  void operator()(Code run_task, Code start_teams, int number, int count) const {
    run_worker_task = reinterpret_cast<Libgomp::RunTask*>(run_task);
    start_worker_teams = reinterpret_cast<Libgomp::StartTeams*>(start_teams);
    const auto set_variable = [](const char* name, int value) {
      static_cast<std::atomic<int>*>(::dlsym(RTLD_DEFAULT, name))->store(value);
    };
    set_variable("offramp_openmp_device_number", number);
    set_variable("offramp_openmp_device_count", count);
  }
};

/// Runs the region in its own task, so that the OpenMP settings that it changes do not persist.
void run_in_task(RegionFunction* region, unsigned thread_limit, const void* arguments) {
  auto body = [&] {
    start_worker_teams(1, 1, thread_limit, true);
    region(const_cast<void*>(arguments));
  };
  run_worker_task([](void* data) { (*static_cast<decltype(body)*>(data))(); }, &body, nullptr, 0, 1,
                  false, 0, nullptr, 0, nullptr);
}

/// Up to `Count` arguments travel in the launch itself, which is faster the shorter it is.
template <std::size_t Count>
struct RunRegion {
  using Arguments = std::array<std::uintptr_t, Count>;

  static Event launch(const Stream& stream, const Region& region,
                      std::span<const std::uintptr_t> arguments) {
    Arguments padded{};
    std::ranges::copy(arguments, padded.begin());
    return stream.launch(&region_kernel<RunRegion>, make_code_arg(region.function),
                         region.thread_limit, offramp_host(OFFRAMP_VALUE, &padded, sizeof padded));
  }

  void operator()(RegionFunction* region, unsigned thread_limit, Arguments arguments) const {
    run_in_task(region, thread_limit, arguments.data());
  }
};

struct RunLongRegion {
  void operator()(RegionFunction* region, unsigned thread_limit, const char* arguments) const {
    run_in_task(region, thread_limit, arguments);
  }
};

}  // namespace

RegionDevice::RegionDevice(const std::string& name, const Libgomp& libgomp, int number, int count)
    : device_{device(name)} {
  Stream stream = acquire_stream();
  stream
      .launch(&transfer_kernel<ConfigureWorker>, make_code_arg(libgomp.run_task),
              make_code_arg(libgomp.start_teams), number, count)
      .wait();
  release_stream(std::move(stream));
}

void* RegionDevice::allocate(std::size_t bytes) {
  bytes = std::max<std::size_t>(bytes, 1);
  Buffer buffer = device_.allocate<char>(bytes);
  char* address = buffer.native();
  const std::lock_guard lock{mutex_};
  allocated_bytes_ += bytes;
  buffers_.insert(to_address(address), bytes, std::move(buffer));
  return address;
}

void RegionDevice::free(void* address) {
  std::unique_lock lock{mutex_};
  auto* entry = buffers_.find(to_address(address));
  if (entry == nullptr || entry->start != to_address(address))
    refuse("address %#zx was not allocated on this device", to_address(address));
  allocated_bytes_ -= entry->bytes;
  const auto released_after_unlocking = buffers_.release(*entry);
  lock.unlock();
}

DeviceMemory RegionDevice::allocate_shared(std::size_t bytes) {
  return {allocate(bytes), [this](void* address) { free(address); }};
}

std::size_t RegionDevice::get_free_bytes(std::size_t safe_bytes) {
  const std::lock_guard lock{mutex_};
  const std::size_t capacity = safe_bytes + allocated_bytes_;
  if (std::max(capacity, capacity_) - std::min(capacity, capacity_) > safe_bytes / 32)
    capacity_ = capacity;
  return capacity_ - allocated_bytes_;
}

std::optional<View<char>> RegionDevice::find_buffer_view(std::uintptr_t address,
                                                         std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  const auto* entry = buffers_.find(address);
  if (entry == nullptr) return std::nullopt;
  return entry->value.section(address - entry->start, bytes);
}

Event RegionDevice::upload_immediate(const Stream& stream, std::uintptr_t to, const void* from,
                                     std::size_t bytes) {
  if (std::uint64_t word = 0; bytes <= sizeof word) {
    std::memcpy(&word, from, bytes);
    return stream.launch(&transfer_kernel<WriteWord>, to,
                         offramp_host(OFFRAMP_VALUE, &word, sizeof word), bytes);
  }
  return stream.launch(&transfer_kernel<WriteValue>, to, offramp_host(OFFRAMP_TEXT, from, bytes),
                       bytes);
}

Event RegionDevice::upload(const Stream& stream, std::uintptr_t to, const void* from,
                           std::size_t bytes) {
  return upload_raw(stream, to, {static_cast<const char*>(from), bytes},
                    find_buffer_view(to, bytes));
}

Event RegionDevice::download(const Stream& stream, void* to, std::uintptr_t from,
                             std::size_t bytes) {
  return download_raw(stream, {static_cast<char*>(to), bytes}, from, find_buffer_view(from, bytes));
}

Event RegionDevice::copy(const Stream& stream, std::uintptr_t to, std::uintptr_t from,
                         std::size_t bytes) {
  const auto target = find_buffer_view(to, bytes);
  const auto source = find_buffer_view(from, bytes);
  if (target && source && target->buffer != source->buffer) return stream.copy(*target, *source);
  return stream.launch(&transfer_kernel<MoveMemory>, to, from, bytes);
}

Event RegionDevice::fill(const Stream& stream, std::uintptr_t to, int value, std::size_t bytes) {
  return stream.launch(&transfer_kernel<FillMemory>, to, value, bytes);
}

Event RegionDevice::run(const Stream& stream, const Region& region,
                        std::span<const std::uintptr_t> arguments) {
  // These fill one, two, four and sixteen cache lines of a command.
  if (arguments.size() <= 4) return RunRegion<4>::launch(stream, region, arguments);
  if (arguments.size() <= 12) return RunRegion<12>::launch(stream, region, arguments);
  if (arguments.size() <= 28) return RunRegion<28>::launch(stream, region, arguments);
  if (arguments.size() <= 124) return RunRegion<124>::launch(stream, region, arguments);
  return stream.launch(&region_kernel<RunLongRegion>, make_code_arg(region.function),
                       region.thread_limit,
                       offramp_host(OFFRAMP_TEXT, arguments.data(), arguments.size_bytes()));
}

void RegionDevice::read_static_object(const void* object, std::span<char> contents) {
  Stream stream = acquire_stream();
  stream.launch(&transfer_kernel<ReadStaticObject>, make_code_arg(object), out(contents)).wait();
  release_stream(std::move(stream));
}

const Stream& RegionDevice::get_background_stream() {
  const std::lock_guard lock{mutex_};
  if (background_streams_.size() < max_background_streams)
    background_streams_.emplace_back(device_);
  return background_streams_[background_launch_count_++ % max_background_streams];
}

}  // namespace offramp::directives
