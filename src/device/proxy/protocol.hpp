// Defines the proxy protocol: requests on a socket, and commands in shared memory.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <offramp/detail/abi.hpp>

#include "base/error.hpp"
#include "base/fixed_string.hpp"
#include "base/futex_event.hpp"
#include "base/loaded_code.hpp"
#include "device/device.hpp"

namespace offramp::proxy {

/// An `Error` as plain data, for transfer to another process.
struct SerializedError {
  bool failed = false;
  ErrorCode code = ErrorCode::system;
  FixedString<400> message;

  static SerializedError from_exception(const std::exception& exception) {
    const auto* error = dynamic_cast<const Error*>(&exception);
    return {true, error != nullptr ? error->get_code() : ErrorCode::system, {exception.what()}};
  }

  void rethrow() const {
    if (failed) throw Error{code, std::string{message.view()}};
  }
};

struct Request {
  enum class Kind : std::uint8_t {
    info,
    memory,
    allocate,
    prepare,
    create_queue,
    release,
    resolve_code
  };

  Kind kind = Kind::info;
  MemorySpace space = MemorySpace::device;
  std::uint64_t bytes = 0;
  std::uint64_t id = 0;  ///< resource to release, or a new remote queue's channel id
  Command launch;
  CodeLocation code;
};

/// Sent with the shared file of a new queue, or of a buffer that the client can map.
struct Reply {
  SerializedError error;
  bool is_last = false;  ///< unsolicited; `error` describes how the server exited
  std::uint64_t id = 0;  ///< valid only on this connection
  std::uint64_t address = 0;
  DeviceInfo info;
  MemoryInfo memory;
  std::optional<std::uint64_t> workspace;
  int pid = 0;
  std::uint64_t pid_namespace = 0;  ///< inode of the namespace of `pid`
};

/// Returns the first message of a connection, which the server sends before opening its device.
inline Reply make_greeting() {
  struct stat status{};
  ::stat("/proc/self/ns/pid", &status);
  return {.pid = ::getpid(), .pid_namespace = status.st_ino};
}

/// The arguments of `Queue::enqueue_wait`.
struct QueueWait {
  std::uint64_t queue_index;
  SequenceNumber sequence_number;
};

/// One queue's shared memory. A small launch and its completion each transfer one cache line.
struct CommandRing {
  /// Written by the client, `sequence_number` last.
  struct alignas(64) Slot {
    std::atomic<std::uint32_t> sequence_number;  ///< low 32 bits
    std::uint16_t is_in_burst;                   ///< the previous command was not waited for
    std::uint16_t is_wait;                       ///< the contents are a QueueWait
    const offramp_kernel* kernel;                ///< null if they are that or a Command
    std::array<std::byte, abi::max_argument_bytes> contents;
  };
  static_assert(sizeof(Command) <= sizeof(Slot::contents));

  std::array<Slot, Queue::depth> slots;
  alignas(128) FutexEvent work_arrived;
  alignas(128) FutexEvent progressed;

  // Written by the server.
  alignas(128) std::atomic<SequenceNumber> completed;
  std::atomic<bool> failed;  ///< set after `error`; `completed` then stops advancing
  alignas(128) SerializedError error;
  std::uint64_t queue_index;  ///< among the queues that the client has created

  Slot& get_slot(SequenceNumber sequence_number) { return slots[sequence_number % Queue::depth]; }
};

}  // namespace offramp::proxy
