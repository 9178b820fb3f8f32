#include "device/shared_buffer.hpp"

#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "base/text.hpp"

namespace offramp {
namespace {

FileDescriptor create_buffer_file(std::uint64_t bytes) {
  // Creating shared memory never fails for lack of RAM: the OOM killer acts on first access.
  if (const std::uint64_t available = read_host_memory().available_bytes; bytes > available) {
    fail(ErrorCode::out_of_memory, "cannot allocate {}: the host has {} available",
         format_bytes(bytes), format_bytes(available));
  }
  return create_shared_file("offramp-buffer", bytes);
}

}  // namespace

SharedBuffer::SharedBuffer(std::uint64_t bytes) : file_{create_buffer_file(bytes)}, memory_{file_} {
  memory_.populate();
  const std::uint64_t address = Location::from_pointer(memory_.data()).get_address();
  set_handle(address, bytes, address);
}

}  // namespace offramp
