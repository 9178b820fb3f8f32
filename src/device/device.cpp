#include "device/device.hpp"

#include "base/error.hpp"

namespace offramp {

SequenceNumber Queue::enqueue_wait(Queue& /*other*/, SequenceNumber /*sequence_number*/) {
  fail(ErrorCode::unsupported, "this device's queues cannot wait for each other");
}

SequenceNumber Queue::launch(const KernelCall& /*call*/) {
  fail(ErrorCode::unsupported, "the device does not support user kernels");
}

const void* Device::resolve_code(const void* /*code*/) {
  fail(ErrorCode::unsupported, "the device does not support user kernels");
}

}  // namespace offramp
