#include "device/proxy/pooled_device.hpp"

#include <condition_variable>
#include <list>
#include <mutex>

#include "base/thread.hpp"

namespace offramp::proxy {
namespace {

/// Well below the time for which another job waits for memory. Clients cache what they reuse.
constexpr Duration max_idle_time = std::chrono::milliseconds{50};

class PooledDevice final : public Device {
 public:
  explicit PooledDevice(std::unique_ptr<Device> device) : device_{std::move(device)} {}
  ~PooledDevice() override {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
    released_.notify_all();
  }

  DeviceInfo get_info() const override { return device_->get_info(); }
  std::optional<std::uint64_t> prepare(const Command& launch) override {
    return device_->prepare(launch);
  }
  std::unique_ptr<Queue> create_queue() override { return device_->create_queue(); }

  MemoryInfo query_memory() override {
    MemoryInfo memory = device_->query_memory();
    memory.available = std::min(memory.total, memory.available + idle_bytes_);
    return memory;
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace space) override {
    if (space != MemorySpace::device) return device_->allocate(bytes, space);
    std::unique_lock lock{mutex_};
    // Only an exact size, or the job would hold more than its budget counts.
    const auto idle = std::ranges::find(
        idle_buffers_, bytes, [](const IdleBuffer& entry) { return entry.buffer->size(); });
    if (idle != idle_buffers_.end())
      return std::make_unique<PooledBuffer>(*this, remove_idle(idle));
    while (!idle_buffers_.empty()) free_oldest(lock);
    lock.unlock();
    return std::make_unique<PooledBuffer>(*this, device_->allocate(bytes, space));
  }

 private:
  struct IdleBuffer {
    std::unique_ptr<Buffer> buffer;
    Clock::time_point expiry;
  };

  class PooledBuffer final : public Buffer {
   public:
    PooledBuffer(PooledDevice& pool, std::unique_ptr<Buffer> buffer) : pool_{pool} {
      set_handle(buffer->at(0).buffer, buffer->size(), buffer->get_address());
      node_.emplace_back(std::move(buffer));
    }
    ~PooledBuffer() override {
      node_.front().expiry = Clock::now() + max_idle_time;
      const std::lock_guard lock{pool_.mutex_};
      pool_.idle_buffers_.splice(pool_.idle_buffers_.end(), node_);
      pool_.idle_bytes_ += size();
      pool_.released_.notify_all();
    }

   private:
    PooledDevice& pool_;
    std::list<IdleBuffer> node_;  ///< so that the destructor does not allocate
  };

  std::unique_ptr<Buffer> remove_idle(std::list<IdleBuffer>::iterator entry) {
    std::unique_ptr<Buffer> buffer = std::move(entry->buffer);
    idle_buffers_.erase(entry);
    idle_bytes_ -= buffer->size();
    return buffer;
  }

  /// Unlocks meanwhile, so that a hung kernel does not block the clients that release or reuse.
  void free_oldest(std::unique_lock<std::mutex>& lock) {
    std::unique_ptr<Buffer> buffer = remove_idle(idle_buffers_.begin());
    lock.unlock();
    buffer.reset();
    lock.lock();
  }

  void free_expired_buffers() {
    for (std::unique_lock lock{mutex_}; !stopping_;) {
      if (idle_buffers_.empty()) {
        released_.wait(lock);
      } else if (const auto expiry = idle_buffers_.front().expiry; Clock::now() < expiry) {
        released_.wait_until(lock, expiry);
      } else {
        free_oldest(lock);
      }
    }
  }

  std::unique_ptr<Device> device_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<IdleBuffer> idle_buffers_;  ///< the oldest first
  std::atomic<std::uint64_t> idle_bytes_ = 0;
  bool stopping_ = false;
  std::jthread sweeper_ = start_thread("offramp-pool", [this] { free_expired_buffers(); });
};

}  // namespace

std::unique_ptr<Device> add_memory_pool(std::unique_ptr<Device> device) {
  if (device->get_info().uses_host_memory) return device;  // the budget reads the host's counters
  return std::make_unique<PooledDevice>(std::move(device));
}

}  // namespace offramp::proxy
