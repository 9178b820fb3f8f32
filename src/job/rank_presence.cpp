#include "job/rank_presence.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/private_descriptors.hpp"
#include "base/socket_message.hpp"

namespace offramp {
namespace {

AbstractAddress get_presence_address(const JobSettings& settings, int rank) {
  const std::string_view skipped{reinterpret_cast<const char*>(settings.is_skipped.data()),
                                 settings.is_skipped.size()};
  return AbstractAddress{fmt::format("offramp-{}-{:x}-rank{}-{}-{:x}", ::geteuid(), settings.job_id,
                                     rank, std::to_underlying(settings.mode),
                                     std::hash<std::string_view>{}(skipped))};
}

// Connecting to a datagram socket only tests that it exists, so its owner has nothing to serve.
FileDescriptor create_datagram_socket() {
  return FileDescriptor{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
}

}  // namespace

FileDescriptor announce_rank(const JobSettings& settings) {
  if (!settings.is_one_of_several_launchers) return {};
  FileDescriptor socket = create_datagram_socket();
  const AbstractAddress address = get_presence_address(settings, settings.rank);
  if (::bind(socket.get_fd(), address.data(), address.size()) != 0) return {};
  return socket;
}

bool are_all_ranks_announced(const JobSettings& settings, int rank_count) {
  bool are_announced = true;
  PrivateDescriptors{}.run([&] {
    const FileDescriptor socket = create_datagram_socket();
    check_system_call(socket.get_fd(), "create a socket");
    for (int rank = 0; rank < rank_count && are_announced; ++rank) {
      const AbstractAddress address = get_presence_address(settings, rank);
      are_announced = ::connect(socket.get_fd(), address.data(), address.size()) == 0;
    }
  });
  return are_announced;
}

}  // namespace offramp
