#include "device/remote/peers.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "device/proxy/server_connection.hpp"

namespace offramp::remote {
namespace {

struct ControlMessage {
  int rank;
  int channel_id = 0;  ///< of a new channel; 0 for a heartbeat
  DeviceName device{};
};

}  // namespace

// A launcher may pass a variable to only some ranks, so all use the minimum hang timeout.
Peers::Peers(Network& network)
    : network_{network},
      heartbeat_interval_{std::ranges::min(network.gather(proxy::get_hang_timeout())) / 10},
      peers_(network.get_rank_count()) {}

Peers::SharedChannel Peers::open_channel(const RemoteDeviceEntry& entry) {
  SharedChannel channel = allocate_channel(entry.rank);
  const ControlMessage message{network_.get_rank(), channel->get_id(), entry.device};
  network_.wait_until_done(
      network_.send({Route::control, entry.rank, 0}, StridedSpan::from_message(message)));
  return channel;
}

Peers::SharedChannel Peers::allocate_channel(int rank) {
  std::unique_lock lock{mutex_};
  do {
    last_id_ = (last_id_ % ((network_.get_max_tag() - 1) / 2)) + 1;
  } while (!used_ids_.insert(last_id_).second);
  const int channel_id = last_id_;
  lock.unlock();
  return register_channel(rank, channel_id, Route::to_device_rank);
}

Peers::SharedChannel Peers::register_channel(int rank, int channel_id, Route send_route) {
  const std::lock_guard lock{mutex_};
  if (peers_[rank].channel_count++ == 0) peers_[rank].silent_time = {};
  return {new Channel{network_, rank, channel_id, send_route},
          [this, send_route](const Channel* closed) {
            const std::unique_ptr<const Channel> owner{closed};
            const std::lock_guard close_lock{mutex_};
            --peers_[closed->get_peer_rank()].channel_count;
            if (send_route == Route::to_device_rank) used_ids_.erase(closed->get_id());
          }};
}

void Peers::listen(const std::function<void(SharedChannel, DeviceName)>& accept,
                   const std::vector<std::string>& hosts) {
  for (auto next_heartbeat = Clock::now();;) {
    ControlMessage message{};
    Transfer transfer =
        network_.receive({Route::control, MPI_ANY_SOURCE, 0}, StridedSpan::from_message(message));
    do {
      if (Clock::now() < next_heartbeat) continue;
      next_heartbeat = Clock::now() + heartbeat_interval_;
      send_heartbeats(hosts);
    } while (!network_.wait(transfer, next_heartbeat - Clock::now()));
    if (message.channel_id != 0)
      accept(register_channel(message.rank, message.channel_id, Route::to_client_rank),
             message.device);
    const std::lock_guard lock{mutex_};
    peers_[message.rank].silent_time = {};
  }
}

// Counts heartbeats rather than wall time, so that suspending the whole job causes no timeout.
void Peers::send_heartbeats(const std::vector<std::string>& hosts) {
  static const ControlMessage heartbeat{network_.get_rank()};
  const std::lock_guard lock{mutex_};
  for (int rank = 0; rank < network_.get_rank_count(); ++rank) {
    if (peers_[rank].channel_count == 0) continue;
    network_.send_detached({Route::control, rank, 0}, StridedSpan::from_message(heartbeat));
    peers_[rank].silent_time += heartbeat_interval_;
    if (peers_[rank].silent_time > proxy::get_hang_timeout()) {
      fail(ErrorCode::device_lost, "rank {} on {} has been silent for {}, so the serving job ends",
           rank, hosts[rank],
           format_seconds(std::chrono::duration<double>{peers_[rank].silent_time}.count()));
    }
  }
}

}  // namespace offramp::remote
