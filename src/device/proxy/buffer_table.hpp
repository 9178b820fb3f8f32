// Maps one client's buffer ids to its buffers.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "device/device.hpp"

namespace offramp::proxy {

using SharedBuffers = std::vector<std::shared_ptr<Buffer>>;

class BufferTable {
 public:
  void add(std::uint64_t id, std::shared_ptr<Buffer> buffer) {
    const std::lock_guard lock{mutex_};
    buffers_.emplace(id, std::move(buffer));
  }

  void remove(std::uint64_t id) {
    std::unique_lock lock{mutex_};
    const auto freed_after_unlocking = buffers_.extract(id);
    lock.unlock();
  }

  /// Validates `command` and replaces its ids with device handles. Returns buffers to keep alive.
  SharedBuffers translate(Command& command) const {
    check_arguments(command);
    SharedBuffers used_buffers;
    const std::lock_guard lock{mutex_};
    for_each_location(command, [&](Location& location) {
      const auto entry = buffers_.find(location.buffer);
      if (entry == buffers_.end())
        fail(ErrorCode::bad_argument,
             "invalid command: buffer id {} is not allocated on this connection", location.buffer);
      location = used_buffers.emplace_back(entry->second)->at(location.offset);
    });
    check_command(command);
    const auto* copy = std::get_if<Copy>(&command);
    if (copy != nullptr && copy->direction != Direction::device_to_device &&
        used_buffers.front()->get_host_pointer() == nullptr) {
      fail(ErrorCode::bad_argument, "invalid copy: the host buffer is not in host memory");
    }
    return used_buffers;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<Buffer>> buffers_;
};

}  // namespace offramp::proxy
