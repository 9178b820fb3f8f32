// The interface that every device implements. Every method may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/fixed_string.hpp"
#include "base/units.hpp"
#include "device/backend.hpp"
#include "device/command.hpp"

struct offramp_kernel;

namespace offramp {

/// The format in which a device accepts user kernels.
enum class KernelFormat : std::uint8_t { none, host_code, cuda, opencl_c };

/// The hardware properties from which placement estimates a device's speed.
struct HardwareRates {
  std::uint8_t backend_index = 0;  ///< of the backend that computes, even through `remote`
  std::uint8_t library_index = 0;  ///< in that backend's `efficiencies`
  int thread_count = 0;            ///< on a CPU; 0 where the rates cover the whole device
  double fp32_flops = 0;           ///< peak rate, on a CPU that of one thread
  double fp64_flops = 0;
  double link_bytes = 0;  ///< bytes/s in each direction; 0 if limited only by host memcpy
};

struct DeviceInfo {
  FixedString<160> description;
  /// The device runs on the caller's cores and its buffers are mapped in the caller, so a
  /// transfer is a plain copy and does not benefit from overlapping with compute.
  bool shares_host = false;
  bool uses_host_memory = false;  ///< true for `shares_host` devices and integrated GPUs
  FixedString<48> identity;       ///< the same in every process that opens this device
  bool has_doubles = true;
  bool has_level2 = true;
  bool compiles_kernels = false;   ///< so the first launch of each kind may take seconds
  bool compiles_for_host = false;  ///< and those kernels run on the host's own cores
  bool packs_operands = false;     ///< its BLAS is faster with a workspace; see packing.hpp
  bool orders_queues = false;      ///< it implements `Queue::enqueue_wait`
  std::uint64_t max_buffer_bytes = ~std::uint64_t{0};  ///< for `MemorySpace::device`
  KernelFormat kernel_format = KernelFormat::none;
  HardwareRates hardware;

  /// Whether a buffer's address is a pointer that user code can dereference.
  bool has_pointers() const {
    return kernel_format == KernelFormat::host_code || kernel_format == KernelFormat::cuda;
  }
  bool can_run(Routine routine) const {
    return (has_doubles || !is_double(routine.precision)) && (has_level2 || !routine.is_level2());
  }
};

struct MemoryInfo {
  std::uint64_t total = 0;
  std::uint64_t available = 0;
};

enum class MemorySpace : std::uint8_t {
  device,    ///< holds the operands of launches
  host,      ///< mapped in the caller and pinned, for the host side of a copy
  pageable,  ///< private to the caller; `Budget` allocates it, and no device does
};

/// Must outlive the commands that use it, and must not outlive its device.
class Buffer {
 public:
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  std::uint64_t size() const { return start_.buffer_bytes; }
  Location at(std::uint64_t offset) const { return start_.offset_by(offset); }

  /// Returns the device address of the contents.
  std::uint64_t get_address() const { return address_; }

  /// Returns null unless this process can address the contents, which survive device loss.
  virtual std::byte* get_host_pointer() const { return nullptr; }

  /// Returns a file descriptor through which another process can map the contents, or -1.
  virtual int get_shared_file() const { return -1; }

 protected:
  Buffer() = default;
  void set_handle(std::uint64_t handle, std::uint64_t bytes, std::uint64_t address) {
    start_ = {handle, 0, bytes};
    address_ = address;
  }

 private:
  Location start_;
  std::uint64_t address_ = 0;
};

/// A user kernel with its packed arguments. They cannot be validated, so only a device that is
/// private to this process runs one.
struct KernelCall {
  const offramp_kernel* kernel;  ///< from `Device::resolve_code`
  std::span<const std::byte> arguments;
  const char* name;  ///< valid for the lifetime of the device
  bool is_transfer = false;
};

/// A queue's commands are numbered from 1. Number 0 is always complete.
using SequenceNumber = std::uint64_t;

/// Runs commands in order. The first error is sticky: later commands do not run.
class Queue {
 public:
  /// `submit` may block while this many commands are unfinished.
  static constexpr SequenceNumber depth = 128;

  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  /// `command` must have passed `check_command`. Not thread-safe.
  virtual SequenceNumber submit(const Command& command) = 0;

  /// Like `submit`, for a kernel. Throws `unsupported` if the device runs no user kernels.
  virtual SequenceNumber launch(const KernelCall& call);

  /// Like `submit`, for a wait on a submitted command of `other`, a queue of the same device. It
  /// fails if that command does. Throws `unsupported` unless `DeviceInfo::orders_queues`.
  virtual SequenceNumber enqueue_wait(Queue& other, SequenceNumber sequence_number);

  /// Returns the vendor API's queue, or null. `record_native_work` returns a sequence number for
  /// the work that the user has enqueued on it.
  virtual void* get_native_handle() { return nullptr; }
  virtual SequenceNumber record_native_work() { return 0; }

  /// If true, only the thread that submits may wait, and commands progress best while it does.
  virtual bool needs_waiting_submitter() const { return false; }

  /// Returns false on timeout. Throws if the command failed or was skipped, or the device is lost.
  virtual bool wait(SequenceNumber sequence_number, Duration timeout) = 0;
};

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual DeviceInfo get_info() const = 0;

  /// The result is never cached.
  virtual MemoryInfo query_memory() = 0;

  /// Throws `out_of_memory`, and the device stays usable.
  virtual std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace space) = 0;

  /// Prepares for a launch that has passed `check_arguments`; its locations are ignored.
  /// Returns the required workspace in bytes, or nothing if the device cannot run it.
  virtual std::optional<std::uint64_t> prepare(const Command& launch) = 0;

  /// Returns the device's address of a function or static object of this process.
  /// Throws `unsupported` if the device runs no user kernels.
  virtual const void* resolve_code(const void* code);

  /// The queue must not outlive the device.
  virtual std::unique_ptr<Queue> create_queue() = 0;
};

}  // namespace offramp
