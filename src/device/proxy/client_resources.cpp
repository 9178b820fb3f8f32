#include "device/proxy/client_resources.hpp"

namespace offramp::proxy {

int ClientResources::handle_request(const Request& request, Reply& reply) {
  switch (request.kind) {
    case Request::Kind::info:
      reply.info = device_.get_info();
      return -1;
    case Request::Kind::memory:
      reply.memory = device_.query_memory();
      return -1;
    case Request::Kind::allocate: {
      if (request.bytes == 0 || request.space > MemorySpace::host) {
        fail(ErrorCode::bad_argument,
             "invalid allocation: bytes={}, space={}; expected bytes > 0 and space <= 1",
             request.bytes, static_cast<int>(request.space));
      }
      const std::shared_ptr buffer = device_.allocate(request.bytes, request.space);
      buffers_.add(reply.id = ++last_id_, buffer);
      // A client that runs no kernels only needs distinct address ranges.
      reply.address = resolve_code_ ? buffer->get_address() : reply.id << 40;
      return buffer->get_shared_file();
    }
    case Request::Kind::prepare:
      check_arguments(request.launch);
      reply.workspace = device_.prepare(request.launch);
      return -1;
    case Request::Kind::create_queue:
      reply.id = ++last_id_;
      return queues_.emplace(reply.id, create_queue_(request, buffers_)).first->second.shared_file;
    case Request::Kind::release:
      queues_.erase(request.id);
      buffers_.remove(request.id);
      return -1;
    case Request::Kind::resolve_code:
      if (!resolve_code_) fail(ErrorCode::unsupported, "a shared server cannot run kernels");
      reply.address = Location::from_pointer(resolve_code_(request.code)).get_address();
      return -1;
  }
  fail(ErrorCode::bad_argument, "invalid request: unknown kind={}", static_cast<int>(request.kind));
}

}  // namespace offramp::proxy
