// Runs the user's program as a child process, transparently to it and to its parent.
#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/file_descriptor.hpp"
#include "base/socket.hpp"

namespace offramp {

/// Why a program cannot start, with the exit code that a shell would give.
struct StartError {
  std::string message;
  int exit_code;
};

/// Resolves `name` through PATH. Throws StartError.
std::string find_program(const std::string& name);

/// Distinguishes a signal sent to the process group, which the program also received, from one sent
/// to this process only. Uses an idle process in the group that only receives signals.
class GroupSignalDetector {
 public:
  GroupSignalDetector();
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  GroupSignalDetector& operator=(const GroupSignalDetector&) = delete;
  ~GroupSignalDetector();

  bool has_received(int signal) const;

 private:
  Socket socket_;
  pid_t pid_ = 0;
};

/// From construction on, this process blocks all signals and forwards them to the program.
class Program {
 public:
  /// The program inherits this process's descriptors, which are then closed here, except for
  /// stderr. Throws StartError, or Error if no process was started.
  Program(const std::string& file, const std::vector<std::string>& arguments,
          const std::vector<std::string>& environment);

  /// Readable when a signal is pending for `handle_signal`.
  int get_signal_fd() const { return signals_.get_fd(); }

  /// Returns the program's wait status once it has exited.
  std::optional<int> handle_signal();

 private:
  void forward_signal(const signalfd_siginfo& signal) const;

  FileDescriptor signals_;
  std::optional<GroupSignalDetector> detector_;
  pid_t pid_ = 0;
  bool is_stop_requested_ = false;
};

/// Returns the exit code in `wait_status`, or terminates this process with the same signal.
int propagate_exit_status(int wait_status);

}  // namespace offramp
