#include "device/proxy/session.hpp"

#include <sys/resource.h>

#include <fstream>

#include "device/proxy/annotations.hpp"
#include "device/proxy/command_dispatcher.hpp"

namespace offramp::proxy {
namespace {

/// Returns false if the client has disconnected.
template <class Message>
bool try_send(const Socket& client, const Message& message, int attachment = -1) {
  annotate_send(client);
  try {
    client.send(message, attachment);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void configure_server_process() {
  // Each shared buffer holds a descriptor, and the default soft limit is low.
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  // The OOM killer should choose the server rather than the program.
  std::ofstream{"/proc/self/oom_score_adj"} << 1000;
}

bool serve_client(const std::function<Device&()>& get_device, const Socket& client,
                  const CodeResolver& resolve_code, bool may_be_killed) {
  if (!try_send(client, may_be_killed ? make_greeting() : Reply{})) return true;
  QueueTable queues;
  const auto create_queue = [&](const Request&, const BufferTable& buffers) {
    const auto dispatcher = std::make_shared<CommandDispatcher>(client, get_device(), buffers,
                                                                queues, resolve_code != nullptr);
    return ServedQueue{dispatcher, dispatcher->get_shared_file()};
  };
  std::optional<ClientResources> resources;
  while (const auto request = client.receive<Request>()) {
    annotate_receive(client);
    Reply reply;
    int attachment = -1;
    try {
      if (!resources) resources.emplace(get_device(), create_queue, resolve_code);
      attachment = resources->handle_request(request->message, reply);
    } catch (const std::exception& error) {
      reply.error = SerializedError::from_exception(error);
    }
    const bool was_sent = try_send(client, reply, attachment);
    const bool is_unusable =
        !resources || (request->message.kind == Request::Kind::memory && reply.error.failed);
    if (is_unusable) return false;
    if (!was_sent) break;
  }
  return true;
}

void reject_client(const std::exception& reason, const Socket& client) {
  const auto error = SerializedError::from_exception(reason);
  try_send(client, Reply{error, error.code == ErrorCode::device_lost});
}

}  // namespace offramp::proxy
