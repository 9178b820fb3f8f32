#include "frontends/intercept/loader/job_client.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/socket_message.hpp"
#include "frontends/intercept/loader/system.hpp"

namespace offramp::loader {
namespace {

constinit FixedString<64> job_name;
constinit JobState* state = nullptr;
constinit bool has_requested_state = false;

template <class... Arguments>
long retry_system_call(long number, Arguments... arguments) {
  long result = -EINTR;
  while (result == -EINTR) result = system_call(number, arguments...);
  return result;
}

/// Returns the file descriptor attached to the reply, or -1.
int exchange_messages(long socket, JobRequest::Kind kind, void* reply, long bytes) {
  const AbstractAddress address{job_name.view()};
  ucred peer{};
  socklen_t size = sizeof peer;
  if (retry_system_call(SYS_connect, socket, address.data(), address.size()) != 0 ||
      system_call(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid != system_call(SYS_geteuid)) {
    return -1;
  }
  const JobRequest request{.kind = kind};
  retry_system_call(SYS_sendto, socket, &request, sizeof request, MSG_NOSIGNAL, 0, 0);
  SocketMessage message{reply, static_cast<std::size_t>(bytes)};
  if (retry_system_call(SYS_recvmsg, socket, message.prepare_receive(), MSG_CMSG_CLOEXEC) !=
      bytes) {
    return -1;
  }
  return message.get_attachment();
}

template <class Reply>
int send_request(JobRequest::Kind kind, Reply& reply) {
  const long socket = system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  const int attachment = exchange_messages(socket, kind, &reply, sizeof reply);
  system_call(SYS_close, socket);
  return attachment;
}

}  // namespace

bool read_job_name() {
  job_name = startup.get_variable(job_variable);
  return !job_name.view().empty();
}

JobState* get_job_state() {
  if (has_requested_state) return state;
  has_requested_state = true;
  char unused_reply = 0;
  const int file = send_request(JobRequest::Kind::state, unused_reply);
  if (system_call(SYS_lseek, file, 0, SEEK_END) == sizeof(JobState)) {
    state = static_cast<JobState*>(map_memory(sizeof(JobState), MAP_SHARED, file));
  }
  system_call(SYS_close, file);
  return state;
}

RegionsReply request_region_settings() {
  RegionsReply reply;
  send_request(JobRequest::Kind::regions, reply);
  return reply;
}

}  // namespace offramp::loader
