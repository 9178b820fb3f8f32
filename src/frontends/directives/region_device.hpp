// A CPU worker as a device for regions: raw addresses, and functions that run on them.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <offramp/offramp.hpp>
#include <optional>
#include <span>

#include "base/address_table.hpp"
#include "frontends/directives/libgomp.hpp"
#include "frontends/worker_calls/stream_pool.hpp"

namespace offramp::directives {

struct Region {
  RegionFunction* function;
  unsigned thread_limit = 0;
};

/// Owns device memory, whose address is the pointer's value.
using DeviceMemory = std::shared_ptr<void>;

/// Thread-safe.
class RegionDevice {
 public:
  /// `number` and `count` are what OpenMP's device queries return in a region.
  RegionDevice(const std::string& name, const Libgomp& libgomp, int number, int count);

  const Device& get_device() const { return device_; }

  /// The memory is aligned to `alignment_bytes`.
  void* allocate(std::size_t bytes);
  void free(void* address);
  DeviceMemory allocate_shared(std::size_t bytes);
  static constexpr std::size_t alignment_bytes = 256;

  /// Returns `safe_bytes` with hysteresis, so readings differ by the bytes allocated between.
  std::size_t get_free_bytes(std::size_t safe_bytes);

  /// Reads the source before it returns.
  static Event upload_immediate(const Stream& stream, std::uintptr_t to, const void* from,
                                std::size_t bytes);
  Event upload(const Stream& stream, std::uintptr_t to, const void* from, std::size_t bytes);
  Event download(const Stream& stream, void* to, std::uintptr_t from, std::size_t bytes);
  Event copy(const Stream& stream, std::uintptr_t to, std::uintptr_t from, std::size_t bytes);
  static Event fill(const Stream& stream, std::uintptr_t to, int value, std::size_t bytes);

  /// Reads `arguments` before it returns.
  static Event run(const Stream& stream, const Region& region,
                   std::span<const std::uintptr_t> arguments);

  /// Reads the worker's own copy of the static object at `object`.
  void read_static_object(const void* object, std::span<char> contents);

  /// Concurrent callers get different streams. Release only one that has not failed.
  Stream acquire_stream() { return stream_pool_.acquire(device_); }
  void release_stream(Stream stream) { stream_pool_.release(std::move(stream)); }

  /// For a region with `nowait`.
  const Stream& get_background_stream();

 private:
  std::optional<View<char>> find_buffer_view(std::uintptr_t address, std::size_t bytes);

  Device device_;
  std::mutex mutex_;
  AddressTable<Buffer<char>> buffers_;
  std::size_t allocated_bytes_ = 0;
  std::size_t capacity_ = 0;  // free plus allocated bytes
  worker_calls::StreamPool<> stream_pool_;
  std::deque<Stream> background_streams_;
  std::size_t background_launch_count_ = 0;
};

}  // namespace offramp::directives
