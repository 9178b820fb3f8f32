#include "device/proxy/proxy_device.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "base/shared_memory.hpp"
#include "device/proxy/protocol.hpp"

namespace offramp {
namespace {

using proxy::Request;
using proxy::ServerConnection;

class ProxyBuffer final : public Buffer {
 public:
  ProxyBuffer(ServerConnection& connection, std::uint64_t bytes, MemorySpace space)
      : connection_{connection} {
    const Request request{.kind = Request::Kind::allocate, .space = space, .bytes = bytes};
    const proxy::Reply reply = connection.send_request(request, &memory_);
    set_handle(reply.id, bytes, reply.address);
    if (memory_) memory_->populate();
  }
  ~ProxyBuffer() override { connection_.release(at(0).buffer); }

  std::byte* get_host_pointer() const override { return memory_ ? memory_->data() : nullptr; }

 private:
  ServerConnection& connection_;
  std::optional<SharedMemory> memory_;
};

class ProxyQueue final : public Queue {
 public:
  ProxyQueue(ServerConnection& connection, const DeviceInfo& info)
      : connection_{connection},
        // 1% of the slowest known CPU or GPU.
        min_flops_per_second_{info.shares_host ? 2e7 : 1e9},
        id_{connection.send_request({.kind = Request::Kind::create_queue}, &memory_).id},
        ring_{memory_.value().as<proxy::CommandRing>()} {}
  ~ProxyQueue() override { connection_.release(id_); }

  SequenceNumber submit(const Command& command) override {
    return write_slot(nullptr, std::as_bytes(std::span{&command, 1}), count_work(command), nullptr);
  }

  SequenceNumber launch(const KernelCall& call) override {
    return write_slot(call.kernel, call.arguments, 0, call.name);
  }

  SequenceNumber enqueue_wait(Queue& other, SequenceNumber sequence_number) override {
    const auto& source = dynamic_cast<const ProxyQueue&>(other);
    const proxy::QueueWait wait{source.ring_.queue_index, sequence_number};
    return write_slot(nullptr, std::as_bytes(std::span{&wait, 1}),
                      source.slot_info_[sequence_number % depth].work, nullptr, true);
  }

  bool wait(SequenceNumber sequence_number, Duration timeout) override {
    if (sequence_number <= cached_completed_.load(std::memory_order_acquire)) return true;
    try {
      return wait_for_server(sequence_number, timeout);
    } catch (const Error& error) {
      if (ring_.completed >= sequence_number) return true;
      const char* kernel = slot_info_[(ring_.completed + 1) % depth].kernel_name;
      if (kernel == nullptr) throw;
      fail(error.get_code(), "kernel '{}' failed: {}", kernel, error.what());
    }
  }

 private:
  struct SlotInfo {
    std::atomic<float> work;
    std::atomic<const char*> kernel_name;
  };

  SequenceNumber write_slot(const offramp_kernel* kernel, std::span<const std::byte> contents,
                            double work, const char* name, bool is_wait = false) {
    const SequenceNumber sequence_number = submitted_ + 1;
    if (sequence_number > depth) wait(sequence_number - depth, infinite_timeout);
    slot_info_[sequence_number % depth].work.store(static_cast<float>(work),
                                                   std::memory_order_relaxed);
    slot_info_[sequence_number % depth].kernel_name.store(name, std::memory_order_release);
    proxy::CommandRing::Slot& slot = ring_.get_slot(sequence_number);
    // The polled cache line is written last, so that its ownership changes only once.
    const std::size_t head_bytes = std::min<std::size_t>(contents.size(), 48);
    std::ranges::copy(contents.subspan(head_bytes), slot.contents.begin() + head_bytes);
    std::ranges::copy(contents.first(head_bytes), slot.contents.begin());
    slot.kernel = kernel;
    slot.is_wait = is_wait ? 1 : 0;
    slot.is_in_burst =
        cached_completed_.load(std::memory_order_relaxed) + 1 < sequence_number ? 1 : 0;
    slot.sequence_number = static_cast<std::uint32_t>(sequence_number);
    asm("prefetchw %0" : : "m"(ring_.get_slot(sequence_number + 4).sequence_number));
    ring_.work_arrived.notify_all();
    return submitted_ = sequence_number;
  }

  bool wait_for_server(SequenceNumber sequence_number, Duration timeout) {
    const auto is_finished = [&] { return ring_.completed >= sequence_number || ring_.failed; };
    proxy::WatchdogState watchdog;
    for (SequenceNumber monitored = 0;
         !ring_.progressed.wait(is_finished, std::min(timeout, ServerConnection::poll_interval));
         timeout -= ServerConnection::poll_interval) {
      if (timeout < ServerConnection::poll_interval) {
        connection_.check_health_if_due();
        return false;
      }
      if (const SequenceNumber running = ring_.completed + 1;
          running != monitored && running <= sequence_number) {
        watchdog = {min_flops_per_second_, slot_info_[running % depth].work};
        monitored = running;
      }
      connection_.check_health(watchdog);
    }
    const SequenceNumber completed = ring_.completed;
    if (completed < sequence_number) ring_.error.rethrow();
    cached_completed_.store(completed, std::memory_order_release);
    return true;
  }

  ServerConnection& connection_;
  double min_flops_per_second_;
  std::array<SlotInfo, depth> slot_info_{};
  std::optional<SharedMemory> memory_;
  std::uint64_t id_;
  proxy::CommandRing& ring_;
  SequenceNumber submitted_ = 0;
  std::atomic<SequenceNumber> cached_completed_ = 0;  // avoids reading the server's cache line
};

class ProxyDevice final : public Device {
 public:
  explicit ProxyDevice(const std::function<Connection()>& connect)
      : connection_{connect}, info_{connection_.send_request({.kind = Request::Kind::info}).info} {}

  DeviceInfo get_info() const override { return info_; }
  MemoryInfo query_memory() override {
    return connection_.send_request({.kind = Request::Kind::memory}).memory;
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace space) override {
    return std::make_unique<ProxyBuffer>(connection_, bytes, space);
  }

  std::optional<std::uint64_t> prepare(const Command& launch) override {
    const auto query_workspace = [&] {
      return connection_.send_request({.kind = Request::Kind::prepare, .launch = launch}).workspace;
    };
    // Programs run the same few transforms millions of times.
    const auto* transform = std::get_if<FftCommand>(&launch);
    if (transform == nullptr) return query_workspace();
    const std::lock_guard lock{mutex_};
    if (workspace_cache_.size() > 1000) workspace_cache_.clear();
    const std::pair key{transform->shape, transform->count};
    const auto cached = workspace_cache_.find(key);
    return cached != workspace_cache_.end() ? cached->second
                                            : workspace_cache_[key] = query_workspace();
  }

  const void* resolve_code(const void* code) override {
    const Request request{.kind = Request::Kind::resolve_code, .code = get_code_location(code)};
    return reinterpret_cast<const void*>(connection_.send_request(request).address);
  }

  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<ProxyQueue>(connection_, info_);
  }

 private:
  ServerConnection connection_;
  DeviceInfo info_;
  std::mutex mutex_;
  std::map<std::pair<FftShape, std::int64_t>, std::optional<std::uint64_t>> workspace_cache_;
};

}  // namespace

std::unique_ptr<Device> open_proxy_device(const std::function<Connection()>& connect) {
  return std::make_unique<ProxyDevice>(connect);
}

}  // namespace offramp
