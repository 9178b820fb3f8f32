// Caches the device addresses of kernels and functions for one device.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <offramp/detail/abi.hpp>
#include <unordered_map>

#include "device/device.hpp"

namespace offramp {

/// Whether `kernel` is compiled from source by its device. It is then in no loaded file, and valid
/// until the process exits.
inline bool is_source_kernel(const offramp_kernel& kernel) { return kernel.on_cpu == nullptr; }

class KernelTable {
 public:
  struct Entry {
    const void* device_address;
    const char* name;  ///< valid until the process exits
    bool is_in_library;
  };

  /// `drain` must wait for all work on the device, because its old code may be unloaded.
  KernelTable(Device& device, std::function<void()> drain);

  Entry resolve_kernel(const offramp_kernel& kernel);

  /// `code` is the address of a function or static object.
  Entry resolve_code(const void* code);

 private:
  Entry resolve_entry(const void* code, const std::string& name);

  Device& device_;
  std::function<void()> drain_;
  std::mutex mutex_;
  std::unordered_map<std::uint32_t, Entry> by_serial_;
  std::array<std::atomic<const std::pair<const std::uint32_t, Entry>*>, 64> cache_{};  // lock-free
  std::unordered_map<const void*, Entry> by_address_;
  std::unordered_map<const void*, std::ptrdiff_t> address_offsets_;  // device minus host, by file
  std::uint64_t last_unload_count_;
};

}  // namespace offramp
