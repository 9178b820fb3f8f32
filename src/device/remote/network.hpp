// Provides thread-safe MPI transfers that do not spin while idle.
//
// An MPI failure is fatal: the serving job exits, and its clients fall back to the host.
#pragma once

#include <mpi.h>

#include <array>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "base/strided_copy.hpp"
#include "base/units.hpp"

namespace offramp::remote {

/// Each route has its own communicator, so their messages never match each other.
enum class Route : std::uint8_t { to_device_rank, to_client_rank, control };

struct Address {
  Route route;
  int rank;
  int tag;
};

/// The sender and the receiver of a message may use different pitches.
struct StridedSpan {
  std::byte* start;
  Extent extent;
  std::uint64_t pitch = 0;

  template <class Message>
  static StridedSpan from_message(const Message& message) {
    static_assert(std::is_trivially_copyable_v<Message>);
    return {reinterpret_cast<std::byte*>(const_cast<Message*>(&message)), {sizeof message}};
  }
};

/// A pending send or receive. Its memory must stay valid until a wait for it succeeds.
struct Transfer {
  MPI_Request request = MPI_REQUEST_NULL;
  bool is_large = false;

  bool is_done() const { return request == MPI_REQUEST_NULL; }
};

class Network {
 public:
  Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  /// Collective, and only before other threads start. After that a job ends by `abort`.
  ~Network() { MPI_Finalize(); }

  int get_rank() const { return rank_; }
  int get_rank_count() const { return size_; }

  /// Returns every rank's `value`. Call only before other threads start.
  template <class Value>
  std::vector<Value> gather(const Value& value) {
    std::vector<Value> values(size_);
    MPI_Allgather(&value, sizeof value, MPI_BYTE, values.data(), sizeof value, MPI_BYTE,
                  MPI_COMM_WORLD);
    return values;
  }

  Transfer send(Address to, StridedSpan span);
  Transfer receive(Address from, StridedSpan span);

  /// The send cannot be waited for, so `span` must stay valid until the process exits.
  void send_detached(Address to, StridedSpan span);

  /// Returns false on timeout.
  bool wait(Transfer& transfer, Duration timeout = infinite_timeout);
  void wait_until_done(Transfer transfer) { wait(transfer); }

  /// Makes progress when no waiter does.
  [[noreturn]] void poll();

  /// Terminates every rank, regardless of how the launcher handles one rank's exit.
  [[noreturn]] void abort();

  int get_max_tag() const { return max_tag_; }

 private:
  struct Waiter {
    Transfer& transfer;
    std::condition_variable done{};
  };

  template <class Start>
  Transfer start_transfer(StridedSpan span, const Start& post);

  /// Wakes each waiter whose transfer is complete.
  void test_transfers();

  /// While there is traffic one waiter polls for all, which saves its own transfer two wakeups.
  void poll_as_leader(std::unique_lock<std::mutex>& lock, const std::function<bool()>& should_stop);

  bool has_large_transfer() const;
  bool is_busy() const;
  MPI_Comm get_communicator(Address address) const {
    return communicators_[static_cast<std::size_t>(address.route)];
  }

  int rank_ = 0;
  int size_ = 0;
  int max_tag_ = 0;
  std::array<MPI_Comm, 3> communicators_{};

  std::mutex mutex_;  // serializes all MPI calls
  std::condition_variable poller_wakeup_;
  std::list<Waiter> waiters_;
  bool has_leader_ = false;
  Clock::time_point last_activity_ = Clock::now();
  Clock::time_point last_test_;
  std::vector<MPI_Request> requests_;  // reused, so `test_transfers` does not allocate
  std::vector<int> completed_indices_;
};

}  // namespace offramp::remote
