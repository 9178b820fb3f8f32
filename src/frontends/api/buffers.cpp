// Entry points for device memory and for kernels' results.
#include "frontends/api/arguments.hpp"

using namespace offramp;
using namespace offramp::api;

namespace {

/// Creates a handle for the range that `make(device)` returns. An empty buffer needs no memory.
template <class Make>
offramp_status add_buffer(offramp_handle owner, std::size_t bytes, const void* mapped,
                          offramp_buffer* buffer, const Make& make) {
  return catch_as_status([&](Runtime& runtime) {
    offramp_buffer& handle = require_non_null(buffer, "buffer");
    const auto device = runtime.handles.get_device(owner);
    try {
      handle = runtime.handles.add(bytes == 0 ? OpenBuffer{device}
                                              : OpenBuffer{device, make(*device), mapped});
    } catch (const Error& error) {
      fail(error.get_code(), "{}: {}", device->name.to_string(), error.what());
    }
  });
}

}  // namespace

offramp_status offramp_allocate(offramp_handle owner, size_t bytes, offramp_buffer* buffer) {
  return add_buffer(owner, bytes, nullptr, buffer, [&](OpenDevice& device) {
    return DeviceRange{device.arena.allocate(bytes), 0, bytes};
  });
}

offramp_status offramp_map(offramp_handle owner, const void* host, size_t bytes,
                           offramp_buffer* buffer) {
  return add_buffer(owner, bytes, host, buffer,
                    [&](OpenDevice& device) { return device.mappings.map(host, bytes); });
}

offramp_status offramp_adopt(offramp_handle owner, const void* address, size_t bytes,
                             offramp_buffer* buffer) {
  return add_buffer(owner, bytes, nullptr, buffer, [&](OpenDevice& device) {
    return DeviceRange{
        device.services.heap.adopt(Location::from_pointer(address).get_address(), bytes), 0, bytes};
  });
}

offramp_status offramp_native_pointer(offramp_buffer buffer, void** address) {
  return catch_as_status([&](Runtime& runtime) {
    const OpenBuffer open = runtime.handles.get_buffer(buffer);
    if (!open.device->context.get_info().has_pointers()) {
      fail(ErrorCode::unsupported, "buffers on {} have no addresses",
           open.device->name.to_string());
    }
    require_non_null(address, "address") = reinterpret_cast<void*>(open.range.get_address());
  });
}

offramp_status offramp_result_size(offramp_result result, size_t* bytes) {
  return catch_as_status([&](Runtime& runtime) {
    require_non_null(bytes, "bytes") = runtime.handles.get_result(result).result->get_bytes();
  });
}

offramp_status offramp_result_read(offramp_result result, void* host, size_t bytes, int32_t type) {
  return catch_as_status([&](Runtime& runtime) {
    const OpenResult open = runtime.handles.get_result(result);
    check_host_range(host, bytes);
    check_type(open.type, type);
    if (const std::uint64_t needed = open.result->get_bytes(); bytes < needed) {
      fail(ErrorCode::bad_argument, "a result of {} bytes does not fit in {}", needed, bytes);
    }
    open.result->read(open.device->helper_stream, static_cast<std::byte*>(host));
  });
}

offramp_status offramp_result_buffer(offramp_result result, offramp_buffer* buffer) {
  return catch_as_status([&](Runtime& runtime) {
    offramp_buffer& handle = require_non_null(buffer, "buffer");
    const OpenResult open = runtime.handles.get_result(result);
    handle = runtime.handles.add(
        OpenBuffer{open.device, open.result->gather(open.device->helper_stream)});
  });
}
