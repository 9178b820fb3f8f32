// The kernel side of requests to the host.
#pragma once

#include "platform.hpp"

namespace offramp::detail {

/// Gives one thread exclusive access to the mailbox.
class MailboxLock {
 public:
  OFFRAMP_ANYWHERE explicit MailboxLock(abi::Channel& channel)
      : MailboxLock{channel, [] { return false; }} {}

  /// Stops waiting once `is_cancelled()` is true. The lock then converts to false.
  template <class Condition>
  OFFRAMP_ANYWHERE MailboxLock(abi::Channel& channel, const Condition& is_cancelled)
      : channel_{channel} {
    for (Backoff backoff; !is_cancelled(); backoff.pause()) {
      if (load_atomic(channel.has_failed) != 0) exit_thread();
      is_held_ = try_lock(channel.lock);
      if (is_held_) return;
    }
  }
  MailboxLock(const MailboxLock&) = delete;
  MailboxLock& operator=(const MailboxLock&) = delete;
  OFFRAMP_ANYWHERE ~MailboxLock() {
    if (is_held_) store_release(channel_.lock, 0, Scope::system);
  }

  OFFRAMP_ANYWHERE explicit operator bool() const { return is_held_; }
  OFFRAMP_ANYWHERE abi::Mailbox& get_mailbox() const {
    return *reinterpret_cast<abi::Mailbox*>(channel_.mailbox);
  }

  /// Returns the response. Exits the thread if the launch has failed.
  OFFRAMP_ANYWHERE std::int64_t send_request(abi::Service service, std::int64_t first = 0,
                                             std::int64_t second = 0,
                                             std::int64_t third = 0) const {
    abi::Mailbox& mailbox = get_mailbox();
    mailbox.service = service;
    mailbox.operands[0] = first;
    mailbox.operands[1] = second;
    mailbox.operands[2] = third;
    const std::uint32_t sequence_number = load_atomic(mailbox.request_number) + 1;
    store_release(mailbox.request_number, sequence_number, Scope::system);
    for (Backoff backoff; load_atomic(mailbox.response_number) != sequence_number;) backoff.pause();
    fence(Scope::system);
    const std::int64_t response = mailbox.response;
    if (response != abi::exit_response) return response;
    store_release(channel_.has_failed, 1, Scope::device);
    exit_thread();
  }

 private:
  abi::Channel& channel_;
  bool is_held_ = false;
};

OFFRAMP_ANYWHERE inline std::int64_t to_integer(const void* address) {
  return reinterpret_cast<std::int64_t>(address);
}

/// Contiguous elements.
struct Run {
  char* data;
  std::uint64_t size;
};

/// Returns the run from `index` to its segment's end. The host allocates segments on first use.
OFFRAMP_ANYWHERE inline Run get_run(abi::Channel& channel, abi::Segments& segments,
                                    std::uint64_t index, std::uint64_t element_bytes,
                                    std::uint32_t shift) {
  const std::uint64_t unit = (index >> shift) + 4;
  const std::uint32_t doublings = floor_log2(unit) - 2;
  const auto segment = static_cast<std::uint32_t>((4 * doublings) + (unit >> doublings) - 4);
  const std::uint64_t length = abi::Segments::get_length(segment, shift);
  const std::uint64_t offset = (index + (std::uint64_t{4} << shift)) & (length - 1);

  std::uint64_t& entry = segments.addresses[segment];
  std::uint64_t address = load_atomic(entry);
  if (address == 0) {
    const MailboxLock lock{channel, [&] { return load_atomic(entry) != 0; }};
    if (lock && load_atomic(entry) == 0) {
      store_release(entry,
                    lock.send_request(abi::Service::grow, to_integer(&segments), segment,
                                      length * element_bytes),
                    Scope::device);
    }
    address = load_atomic(entry);
  }
  return {reinterpret_cast<char*>(address) + (offset * element_bytes), length - offset};
}

}  // namespace offramp::detail
