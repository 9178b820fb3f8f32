#include "device/remote/remote_device.hpp"

#include <deque>
#include <filesystem>
#include <fstream>

#include "device/shared_buffer.hpp"

namespace offramp::remote {
namespace {

/// Returns the bytes per second of the fastest InfiniBand port, or else of the slowest Ethernet
/// link that is up, or else of Gigabit Ethernet.
double read_network_rate() {
  std::error_code error;
  double gigabits = 0;
  for (const auto& adapter : std::filesystem::directory_iterator{"/sys/class/infiniband", error}) {
    int state = 0;
    double rate = 0;
    std::ifstream{adapter.path() / "ports/1/state"} >> state;
    std::ifstream{adapter.path() / "ports/1/rate"} >> rate;
    if (state == 4) gigabits = std::max(gigabits, rate);  // ACTIVE
  }
  const bool has_infiniband = gigabits > 0;
  for (const auto& interface : std::filesystem::directory_iterator{"/sys/class/net", error}) {
    double megabits = 0;
    std::ifstream{interface.path() / "speed"} >> megabits;
    if (!has_infiniband && megabits > 0 && (gigabits == 0 || megabits < 1e3 * gigabits))
      gigabits = megabits / 1e3;
  }
  return 0.8 * (gigabits > 0 ? gigabits : 1) * 1e9 / 8;  // 20% protocol overhead
}

using proxy::Request;

class RequestClient {
 public:
  explicit RequestClient(Peers::SharedChannel channel) : channel_{std::move(channel)} {}
  RequestClient(const RequestClient&) = delete;
  RequestClient& operator=(const RequestClient&) = delete;
  ~RequestClient() {
    channel_->get_network().wait_until_done(channel_->send(RequestMessage{.is_last = true}));
  }

  proxy::Reply send_request(const Request& request) {
    const std::lock_guard lock{mutex_};
    proxy::Reply reply;
    channel_->get_network().wait_until_done(channel_->send(RequestMessage{request}));
    channel_->get_network().wait_until_done(channel_->receive(reply));
    reply.error.rethrow();
    return reply;
  }

  void release(std::uint64_t id) noexcept try {
    send_request({.kind = Request::Kind::release, .id = id});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a lost device holds nothing
  }

 private:
  std::mutex mutex_;
  Peers::SharedChannel channel_;
};

class RemoteBuffer final : public Buffer {
 public:
  RemoteBuffer(RequestClient& client, std::uint64_t bytes) : client_{client} {
    set_handle(client.send_request({.kind = Request::Kind::allocate, .bytes = bytes}).id, bytes, 0);
  }
  ~RemoteBuffer() override { client_.release(at(0).buffer); }

 private:
  RequestClient& client_;
};

// `submit` posts all of a command's transfers, so neither rank blocks until the other is ready.
class RemoteQueue final : public Queue {
 public:
  RemoteQueue(RequestClient& client, Peers::SharedChannel channel)
      : client_{client},
        channel_{std::move(channel)},
        id_{client
                .send_request({.kind = Request::Kind::create_queue,
                               .id = static_cast<std::uint64_t>(channel_->get_id())})
                .id} {}

  ~RemoteQueue() override {
    drain_transfers();
    channel_->get_network().wait_until_done(channel_->send(CommandMessage{.is_last = true}));
    client_.release(id_);
  }

  SequenceNumber submit(const Command& command) override {
    last_submission_ = Clock::now();
    PendingCommand& pending = pending_.emplace_back(CommandMessage{command});
    pending.transfers.push_back(channel_->send(pending.message));
    if (const auto* copy = std::get_if<Copy>(&command);
        copy != nullptr && copy->direction != Direction::device_to_device) {
      const CopyChunks chunks = split_copy(*copy);
      for (std::size_t i = 0; i < chunks.size(); ++i) {
        const StridedSpan lines{copy->host.get_pointer() + chunks[i].get_offset(copy->host_pitch),
                                chunks[i].extent, copy->host_pitch};
        pending.transfers.push_back(copy->direction == Direction::upload
                                        ? channel_->send_bytes(lines)
                                        : channel_->receive_bytes(lines));
      }
    }
    pending.transfers.push_back(channel_->receive(pending.result));
    return completed_ + pending_.size();
  }

  bool needs_waiting_submitter() const override { return true; }

  bool wait(SequenceNumber sequence_number, Duration timeout) override {
    // The relay polls for new commands between short waits, which would keep a core busy.
    const Duration min_timeout =
        std::min<Duration>((Clock::now() - last_submission_) / 16, std::chrono::milliseconds{1});
    for (; completed_ < sequence_number; ++completed_) {
      error_.rethrow();
      for (Transfer& transfer : pending_.front().transfers) {
        if (!channel_->get_network().wait(
                transfer, timeout > Duration::zero() ? std::max(timeout, min_timeout) : timeout))
          return false;
      }
      error_ = pending_.front().result;
      pending_.pop_front();
      if (error_.failed) drain_transfers();  // the caller may now free later commands' buffers
      error_.rethrow();
    }
    return true;
  }

 private:
  struct PendingCommand {
    CommandMessage message;
    proxy::SerializedError result{};
    std::vector<Transfer> transfers{};
  };

  void drain_transfers() {
    for (; !pending_.empty(); pending_.pop_front()) {
      for (Transfer& transfer : pending_.front().transfers) channel_->get_network().wait(transfer);
    }
  }

  RequestClient& client_;
  Peers::SharedChannel channel_;
  std::uint64_t id_;
  std::deque<PendingCommand> pending_;
  SequenceNumber completed_ = 0;
  proxy::SerializedError error_;
  Clock::time_point last_submission_;
};

class RemoteDevice final : public Device {
 public:
  RemoteDevice(Peers& peers, const RemoteDeviceEntry& entry)
      : peers_{peers},
        rank_{entry.rank},
        client_{peers.open_channel(entry)},
        info_{client_.send_request({.kind = Request::Kind::info}).info} {
    const std::string qualified_name =
        fmt::format("{} {} {}", entry.rank, entry.host.view(), info_.identity.view());
    info_.identity = {fmt::format("remote-{:x}", std::hash<std::string>{}(qualified_name))};
    info_.description = {fmt::format("{} of {}: {}", entry.device.to_string(), entry.host.view(),
                                     info_.description.view())};
    info_.shares_host = info_.uses_host_memory = info_.compiles_for_host = false;
    info_.orders_queues = false;
    info_.kernel_format = KernelFormat::none;
    info_.hardware.link_bytes = read_network_rate();
  }

  DeviceInfo get_info() const override { return info_; }
  MemoryInfo query_memory() override {
    return client_.send_request({.kind = Request::Kind::memory}).memory;
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace space) override {
    if (space == MemorySpace::host) return std::make_unique<SharedBuffer>(bytes);
    return std::make_unique<RemoteBuffer>(client_, bytes);
  }

  std::optional<std::uint64_t> prepare(const Command& launch) override {
    return client_.send_request({.kind = Request::Kind::prepare, .launch = launch}).workspace;
  }

  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<RemoteQueue>(client_, peers_.allocate_channel(rank_));
  }

 private:
  Peers& peers_;
  int rank_;
  RequestClient client_;
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> open_remote_device(Peers& peers, const RemoteDeviceEntry& entry) {
  return std::make_unique<RemoteDevice>(peers, entry);
}

}  // namespace offramp::remote
