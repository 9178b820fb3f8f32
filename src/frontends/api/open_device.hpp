// The API's state for each open device and stream.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "device/device_name.hpp"
#include "runtime/kernels/kernel_request_handler.hpp"
#include "runtime/kernels/kernel_table.hpp"
#include "runtime/mapping_table.hpp"

namespace offramp::api {

class OpenDevice {
 public:
  OpenDevice(DeviceName device_name, std::unique_ptr<Device> device, ContextLimits limits,
             ProcessResources& resources, DeviceCounters& counters);

  bool is_lost();

  /// Returns the device address of "", which saves a launch one transfer.
  std::uint64_t get_empty_string();

  /// Calls `visit` on each stream, under a lock that prevents their destruction.
  void for_each_stream(const std::function<void(Stream&)>& visit);

  /// For a launch that takes `Files`.
  void record_file_work(std::uint64_t stream_id, const Event& done);
  void wait_for_file_work();

  const DeviceName name;
  Context context;
  Arena arena{context.get_device_pool()};
  MappingTable mappings{arena};
  KernelTable kernels;
  KernelRequestHandler::Services services{arena, !context.get_info().shares_host};
  Stream helper_stream{context};  ///< for copies that must not wait behind a user's work
  std::atomic<bool> has_blas = false;

 private:
  friend class OpenStream;
  void drain();

  std::mutex mutex_;
  std::list<Stream*> streams_{&helper_stream};
  std::map<std::uint64_t, Event> last_file_work_;  // by stream
  std::once_flag empty_string_once_;
  std::shared_ptr<Allocation> empty_string_;
};

class OpenStream {
 public:
  explicit OpenStream(std::shared_ptr<OpenDevice> owner);
  OpenStream(const OpenStream&) = delete;
  OpenStream& operator=(const OpenStream&) = delete;
  ~OpenStream();

  /// Shared by this stream's launches, which run one at a time.
  const Buffer& get_mailbox();

  /// Records that work up to `event` uses host memory or files.
  void record_host_work(const Event& event);
  void wait_for_host_work() const;

  const std::shared_ptr<OpenDevice> device;

 private:
  std::mutex mutex_;
  Pool::Block mailbox_;
  std::atomic<std::uint64_t> last_host_work_ = 0;

 public:
  Stream stream{device->context};  // last, so that it drains before the mailbox is freed
};

struct OpenBuffer {
  std::shared_ptr<OpenDevice> device;
  DeviceRange range;
  const void* mapped = nullptr;
};

struct OpenResult {
  std::shared_ptr<OpenDevice> device;
  std::shared_ptr<KernelResult> result;
  std::int32_t type;
};

}  // namespace offramp::api
