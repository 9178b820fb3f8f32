// Opens channels to other ranks, and detects unresponsive ranks by heartbeat.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "device/proxy/relay.hpp"
#include "device/remote/channel.hpp"

namespace offramp::remote {

class Peers {
 public:
  /// While a channel exists, its two ranks exchange heartbeats.
  using SharedChannel = std::shared_ptr<const Channel>;

  /// Collective: call on every rank, before other threads start.
  explicit Peers(Network& network);

  /// Opens a channel to the rank of `entry`, which then expects `RequestMessage`s.
  SharedChannel open_channel(const RemoteDeviceEntry& entry);

  /// Returns a channel with an unused id, which the caller must send to `rank`.
  SharedChannel allocate_channel(int rank);

  /// Calls `accept` for each channel that another rank opens. Throws on a heartbeat timeout.
  [[noreturn]] void listen(const std::function<void(SharedChannel, DeviceName)>& accept,
                           const std::vector<std::string>& hosts);

 private:
  struct Peer {
    int channel_count = 0;
    Duration silent_time{};
  };

  SharedChannel register_channel(int rank, int channel_id, Route send_route);
  void send_heartbeats(const std::vector<std::string>& hosts);

  Network& network_;
  Duration heartbeat_interval_;
  std::mutex mutex_;
  std::vector<Peer> peers_;
  std::set<int> used_ids_;
  int last_id_ = 0;
};

}  // namespace offramp::remote
