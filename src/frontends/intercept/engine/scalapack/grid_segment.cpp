#include "frontends/intercept/engine/scalapack/grid_segment.hpp"

#include <sys/random.h>

#include <future>

#include "base/error.hpp"
#include "base/private_descriptors.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"
#include "runtime/budget.hpp"

namespace offramp {
namespace {

std::uint64_t generate_token() {
  std::uint64_t bits = 0;
  check_system_call(::getrandom(&bits, sizeof bits, 0), "read random bytes");
  return bits >> 2;
}

std::string get_segment_socket_name(std::uint64_t token) {
  return fmt::format("offramp-{}-grid-{:x}", ::geteuid(), token);
}

/// Returning closes the listener, which ends the wait of any peer that has not been served.
void offer_file(Socket listener, const FileDescriptor& file, int peer_count,
                const std::atomic<bool>& is_offered) {
  while (peer_count > 0 && is_offered) {
    if (!listener.is_readable(std::chrono::milliseconds{1})) continue;
    const std::optional<Socket> peer = listener.accept();
    if (!peer) return;
    peer->send(char{}, file.get_fd());
    --peer_count;
  }
}

}  // namespace

GridSegment::GridSegment(MemoryUsageTable& memory_usage, std::uint64_t bytes, int peer_count)
    : token_{generate_token()}, reservation_{&memory_usage.open(host_pool, 0, false)} {
  // Reserving first keeps the roots of two grids from both counting on the same free memory.
  reservation_->reserved_bytes = bytes;
  if (read_host_pool(memory_usage).safe_bytes == 0) {
    fail(ErrorCode::out_of_memory, "the host cannot spare {} to assemble a distributed matrix",
         format_bytes(bytes));
  }
  const auto ready = std::make_shared<std::promise<void>>();
  std::future<void> is_ready = ready->get_future();
  server_ = start_thread("offramp-grid", [this, bytes, peer_count, ready] {
    bool is_listening = false;
    try {
      take_private_descriptor_table();
      const FileDescriptor file = create_shared_file("offramp-grid", bytes);
      memory_.emplace(file);
      Socket listener = Socket::listen(get_segment_socket_name(token_));
      is_listening = true;
      ready->set_value();
      offer_file(std::move(listener), file, peer_count, is_offered_);
    } catch (const std::exception&) {
      if (!is_listening) ready->set_exception(std::current_exception());
    }
  });
  is_ready.get();
}

GridSegment::GridSegment(std::uint64_t token) : token_{token} {
  PrivateDescriptors{}.run([&] {
    const auto received = Socket::connect(get_segment_socket_name(token)).receive<char>();
    if (!received) fail(ErrorCode::unavailable, "the grid's root no longer offers its segment");
    memory_.emplace(received->attachment);
  });
}

void GridSegment::mark_populated() {
  if (reservation_) reservation_->committed_bytes = reservation_->reserved_bytes.load();
}

}  // namespace offramp
