#include "tools/worker/supervisor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "device/proxy/session.hpp"

namespace offramp {
namespace {

/// The write end of a pipe, which the worker keeps open until it exits.
constinit int liveness_fd = -1;

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  const char* name = ::sigabbrev_np(signal);
  return fmt::format("was killed by SIG{} ({})", name != nullptr ? name : "RT",
                     ::strsignal(signal));
}

[[noreturn]] void supervise_worker(pid_t worker, int worker_fd, const Socket& client) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::close(stream);
  std::array poll_fds{pollfd{worker_fd, 0}, pollfd{client.get_fd(), POLLRDHUP}};
  TEMP_FAILURE_RETRY(::poll(poll_fds.data(), poll_fds.size(), -1));
  if (poll_fds[1].revents != 0) ::kill(worker, SIGKILL);

  int status = 0;
  ::waitpid(worker, &status, 0);
  char started = 0;
  const char* phase = ::read(worker_fd, &started, 1) == 1
                          ? ""
                          : " in the program's static constructors, which it runs with no input, "
                            "no sockets and no files to write";
  proxy::reject_client(Error{ErrorCode::device_lost,
                             fmt::format("the CPU worker {}{}", describe_exit(status), phase)},
                       client);
  ::_exit(EXIT_SUCCESS);
}

}  // namespace

void fork_supervised_worker(const Socket& client) {
  std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> pipe_fds{};
  check_system_call(::pipe2(pipe_fds.data(), O_CLOEXEC | O_NONBLOCK), "create a pipe");
  const pid_t worker = check_system_call(::_Fork(), "start a worker");
  ::close(pipe_fds[worker == 0 ? 0 : 1]);
  if (worker != 0) supervise_worker(worker, pipe_fds[0], client);
  liveness_fd = pipe_fds[1];
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void notify_started() { [[maybe_unused]] const auto written = ::write(liveness_fd, "", 1); }

}  // namespace offramp
