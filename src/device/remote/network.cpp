#include "device/remote/network.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/error.hpp"

namespace offramp::remote {
namespace {

using namespace std::chrono_literals;

constexpr Duration round_trip_time = 100us;
constexpr Duration min_sleep = 20us;

/// From this size a transfer progresses only while both ranks poll.
constexpr std::uint64_t min_large_bytes = 32 * KiB;

}  // namespace

Network::Network() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  if (provided < MPI_THREAD_SERIALIZED)
    fail(ErrorCode::unavailable,
         "this MPI's thread level is {}, but MPI_THREAD_SERIALIZED ({}) is required", provided,
         int{MPI_THREAD_SERIALIZED});
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  int* max_tag = nullptr;
  int is_set = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&max_tag), &is_set);
  max_tag_ = *max_tag;
  for (MPI_Comm& communicator : communicators_) MPI_Comm_dup(MPI_COMM_WORLD, &communicator);
}

template <class Start>
Transfer Network::start_transfer(StridedSpan span, const Start& post) {
  const auto [line_bytes, count] = span.extent;
  Transfer transfer{.is_large = span.extent.get_bytes() >= min_large_bytes};
  const std::lock_guard lock{mutex_};
  last_activity_ = Clock::now();
  if (count <= 1 || span.pitch == line_bytes) {
    post(static_cast<int>(span.extent.get_bytes()), MPI_BYTE, &transfer.request);
    return transfer;
  }
  MPI_Datatype strided{};
  MPI_Type_create_hvector(static_cast<int>(count), static_cast<int>(line_bytes),
                          static_cast<MPI_Aint>(span.pitch), MPI_BYTE, &strided);
  MPI_Type_commit(&strided);
  post(1, strided, &transfer.request);
  MPI_Type_free(&strided);  // the request holds a reference
  return transfer;
}

Transfer Network::send(Address to, StridedSpan span) {
  return start_transfer(span, [&](int count, MPI_Datatype type, MPI_Request* request) {
    MPI_Isend(span.start, count, type, to.rank, to.tag, get_communicator(to), request);
  });
}

Transfer Network::receive(Address from, StridedSpan span) {
  return start_transfer(span, [&](int count, MPI_Datatype type, MPI_Request* request) {
    MPI_Irecv(span.start, count, type, from.rank, from.tag, get_communicator(from), request);
  });
}

void Network::send_detached(Address to, StridedSpan span) {
  MPI_Request request{};
  const std::lock_guard lock{mutex_};
  MPI_Isend(span.start, static_cast<int>(span.extent.get_bytes()), MPI_BYTE, to.rank, to.tag,
            get_communicator(to), &request);
  MPI_Request_free(&request);
}

void Network::abort() {
  const std::lock_guard lock{mutex_};
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  std::_Exit(EXIT_FAILURE);
}

void Network::test_transfers() {
  requests_.clear();
  for (const Waiter& waiter : waiters_) requests_.push_back(waiter.transfer.request);
  completed_indices_.resize(requests_.size());
  int count = 0;
  MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
               completed_indices_.data(), MPI_STATUSES_IGNORE);
  last_test_ = Clock::now();
  for (auto request = requests_.begin(); Waiter& waiter : waiters_) {
    const MPI_Request current = *request++;
    if (std::exchange(waiter.transfer.request, current) == current) continue;
    last_activity_ = last_test_;
    waiter.done.notify_one();
  }
}

bool Network::has_large_transfer() const {
  return std::ranges::any_of(waiters_, [](const Waiter& waiter) {
    return waiter.transfer.is_large && !waiter.transfer.is_done();
  });
}

bool Network::is_busy() const {
  return Clock::now() - last_activity_ < (has_large_transfer() ? Duration{20ms} : round_trip_time);
}

void Network::poll_as_leader(std::unique_lock<std::mutex>& lock,
                             const std::function<bool()>& should_stop) {
  has_leader_ = true;
  while (!should_stop() && is_busy()) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
    test_transfers();
  }
  has_leader_ = false;
}

bool Network::wait(Transfer& transfer, Duration timeout) {
  if (transfer.is_done()) return true;
  const auto deadline = Clock::now() + std::min<Duration>(timeout, 24h * 365);
  std::unique_lock lock{mutex_};
  const auto waiter = waiters_.emplace(waiters_.end(), transfer);
  const auto should_stop = [&] { return transfer.is_done() || Clock::now() >= deadline; };
  test_transfers();
  if (!has_leader_) poll_as_leader(lock, should_stop);
  if (!should_stop()) {
    if (!has_leader_) poller_wakeup_.notify_one();
    waiter->done.wait_until(lock, deadline, should_stop);
  }
  waiters_.erase(waiter);
  return transfer.is_done();
}

// Sleeps for 1/32 of the time since the last activity, within bounds.
void Network::poll() {
  for (std::unique_lock lock{mutex_};;) {
    Duration sleep_time = 2 * round_trip_time;  // waking earlier would contend with polling waiters
    if (!has_leader_ && Clock::now() - last_test_ > min_sleep / 2) {
      test_transfers();
      if (has_large_transfer()) poll_as_leader(lock, [&] { return !has_large_transfer(); });
      const Duration max_sleep = has_large_transfer() ? round_trip_time : 10ms;
      sleep_time = std::clamp((Clock::now() - last_activity_) / 32, min_sleep, max_sleep);
    }
    poller_wakeup_.wait_for(lock, sleep_time);
  }
}

}  // namespace offramp::remote
