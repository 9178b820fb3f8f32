#include "tools/cli/program.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace offramp {
namespace {

namespace fs = std::filesystem;

StartError make_start_error(const std::string& name, int error) {
  return {fmt::format("cannot run '{}': {}", name, std::generic_category().message(error)),
          error == ENOENT ? 127 : 126};
}

sigset_t make_signal_set(int signal) {
  sigset_t set;
  ::sigemptyset(&set);
  ::sigaddset(&set, signal);
  return set;
}

/// The default action may stop or terminate this process.
void raise_with_default_action(int signal) {
  const sigset_t set = make_signal_set(signal);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &set, nullptr);
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
}

void exit_with_parent(pid_t parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) std::_Exit(EXIT_FAILURE);
}

// A reader of the program's pipes must see EOF when the program closes them. Offramp's own
// descriptors are those with FD_CLOEXEC.
void release_inherited_descriptors() {
  const FileDescriptor null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator{"/proc/self/fd", ignored}) {
    const int descriptor = std::stoi(entry.path().filename());
    if (descriptor != STDERR_FILENO && (::fcntl(descriptor, F_GETFD) & FD_CLOEXEC) == 0) {
      ::dup3(null.get_fd(), descriptor, O_CLOEXEC);
    }
  }
}

// Ensures that `pkill offramp` and `pkill -f` match only the process that forwards signals.
void set_process_name(const char* name) {
  ::prctl(PR_SET_NAME, name);
  std::ifstream command_line{"/proc/self/cmdline"};
  const auto length = static_cast<std::size_t>(command_line.ignore(1 << 30).gcount());
  if (length > 0) std::strncpy(program_invocation_name, name, length - 1);
}

}  // namespace

std::string find_program(const std::string& name) {
  const auto get_exec_error = [](const fs::path& file) {
    std::error_code ignored;
    if (::access(file.c_str(), X_OK) != 0) return errno;
    return fs::is_directory(file, ignored) ? EISDIR : 0;
  };
  if (name.empty() || name.contains('/')) {
    if (const int error = get_exec_error(name)) throw make_start_error(name, error);
    return name;
  }
  const char* variable = std::getenv("PATH");
  std::istringstream path{std::string{variable != nullptr ? variable : "/bin:/usr/bin"} + ':'};
  int error = ENOENT;
  for (std::string directory; std::getline(path, directory, ':');) {
    const fs::path file = fs::path{directory.empty() ? "." : directory} / name;
    const int exec_error = get_exec_error(file);
    if (exec_error == 0) return file;
    if (exec_error == EACCES) error = exec_error;
  }
  throw make_start_error(name, error);
}

GroupSignalDetector::GroupSignalDetector() {
  auto [local, peer] = Socket::create_pair();
  const pid_t parent = ::getpid();
  pid_ = check_system_call(::fork(), "fork");
  if (pid_ != 0) {
    socket_ = std::move(local);
    return;
  }
  exit_with_parent(parent);
  set_process_name("signal-witness");
  ::close(STDERR_FILENO);
  release_inherited_descriptors();
  while (const auto request = peer.receive<int>()) {
    // The kernel signals a group one process at a time, so wait briefly.
    const sigset_t set = make_signal_set(request->message);
    const timespec timeout{.tv_nsec = 10'000'000};
    peer.send(::sigtimedwait(&set, nullptr, &timeout));
  }
  std::_Exit(EXIT_SUCCESS);
}

GroupSignalDetector::~GroupSignalDetector() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool GroupSignalDetector::has_received(int signal) const {
  // The detector process may have been stopped or killed, so every wait has a timeout.
  while (socket_.is_readable({})) {
    if (!socket_.receive<int>()) return false;
  }
  socket_.send(signal);
  if (!socket_.is_readable(std::chrono::seconds{1})) return false;
  const auto reply = socket_.receive<int>();
  return reply && reply->message == signal;
}

Program::Program(const std::string& file, const std::vector<std::string>& arguments,
                 const std::vector<std::string>& environment) {
  sigset_t all;
  sigset_t inherited_mask;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &inherited_mask);
  const auto inherited_child_action = std::signal(SIGCHLD, SIG_DFL);
  const auto restore_signals = [&] {
    std::signal(SIGCHLD, inherited_child_action);
    ::sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
  };
  Socket local;
  Socket peer;
  const pid_t parent = ::getpid();
  try {
    signals_ =
        FileDescriptor{check_system_call(::signalfd(-1, &all, SFD_CLOEXEC), "watch signals")};
    std::tie(local, peer) = Socket::create_pair();
    pid_ = check_system_call(::fork(), "fork");
  } catch (const Error&) {
    restore_signals();
    throw;
  }
  if (pid_ == 0) {
    exit_with_parent(parent);  // SIGKILL cannot be forwarded otherwise
    restore_signals();
    ::execvpe(file.c_str(), make_exec_array(arguments).data(), make_exec_array(environment).data());
    peer.send(int{errno});
    std::_Exit(EXIT_FAILURE);
  }
  peer = {};
  try {
    detector_.emplace();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a group's signal then arrives twice
  }
  if (const auto error = local.receive<int>()) {
    ::waitpid(pid_, nullptr, 0);
    throw make_start_error(file, error->message);
  }
  release_inherited_descriptors();
}

std::optional<int> Program::handle_signal() {
  signalfd_siginfo signal{};
  check_system_call(::read(signals_.get_fd(), &signal, sizeof signal), "read a signal");
  if (signal.ssi_signo == SIGTSTP) is_stop_requested_ = true;
  if (signal.ssi_signo != SIGCHLD) forward_signal(signal);

  int status = 0;
  if (::waitpid(pid_, &status, WNOHANG | WUNTRACED) != pid_) return std::nullopt;
  if (!WIFSTOPPED(status)) return status;
  // Stop with the program, so that the shell regains the terminal. The sender of a bare SIGSTOP
  // knows only the program's pid, and would never resume this process.
  if (std::exchange(is_stop_requested_, false) || WSTOPSIG(status) != SIGSTOP)
    raise_with_default_action(WSTOPSIG(status));
  return std::nullopt;
}

void Program::forward_signal(const signalfd_siginfo& signal) const {
  const auto number = static_cast<int>(signal.ssi_signo);
  const auto sender = static_cast<pid_t>(signal.ssi_pid);
  if (sender == ::getpid()) return;  // such as SIGPIPE from this process's write
  const bool was_sent_to_group = detector_ && detector_->has_received(number);
  if (sender == pid_) {
    if (!was_sent_to_group) ::kill(::getppid(), number);  // it was meant for the parent
  } else if (!was_sent_to_group || ::getpgid(pid_) != ::getpgrp()) {
    ::kill(pid_, number);
  }
}

int propagate_exit_status(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  ::prctl(PR_SET_DUMPABLE, 0);  // this core dump would overwrite the program's
  raise_with_default_action(WTERMSIG(wait_status));
  return 128 + WTERMSIG(wait_status);
}

}  // namespace offramp
