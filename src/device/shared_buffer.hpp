// A buffer in host memory that a server can pass to its client.
#pragma once

#include "base/shared_memory.hpp"
#include "device/device.hpp"

namespace offramp {

/// Its handle is its address.
class SharedBuffer : public Buffer {
 public:
  /// Throws `out_of_memory` if `bytes` exceeds the available host memory.
  explicit SharedBuffer(std::uint64_t bytes);

  std::byte* get_host_pointer() const final { return memory_.data(); }
  int get_shared_file() const final { return file_.get_fd(); }

 private:
  FileDescriptor file_;
  SharedMemory memory_;
};

}  // namespace offramp
