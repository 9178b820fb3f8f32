// Spawns and inspects processes.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

/// Returns the path of `name` in lib/offramp, located relative to the running code.
std::filesystem::path get_private_file(std::string_view name);

/// Tells a server where the job's program is installed, such as in a virtual environment.
inline constexpr std::string_view program_prefix_variable = "OFFRAMP_PROGRAM_PREFIX";

/// Set for a server whose GPU was selected by default, not by the user.
inline constexpr std::string_view default_device_variable = "OFFRAMP_DEVICE_IS_DEFAULT";

/// Returns the environment as NAME=VALUE strings.
std::vector<std::string> get_current_environment();

/// Returns a null-terminated array for exec, which points into `strings`.
std::vector<char*> make_exec_array(const std::vector<std::string>& strings);

/// Replaces this process. `command[0]` is looked up in PATH.
[[noreturn]] void exec_command(const std::vector<std::string>& command);

struct ProcessStatus {
  std::string name;
  char state = '?';  ///< as in ps
  pid_t parent_pid = 0;
};

/// Reads /proc/<pid>/stat. Returns the defaults if it is unreadable.
ProcessStatus read_process_status(pid_t pid);

/// `own_group` and `own_session` receive no terminal signals.
enum class ProcessIsolation : std::uint8_t { same_group, own_group, own_session };

struct SpawnOptions {
  std::vector<std::string> arguments;  ///< the first is looked up in PATH
  std::vector<std::string> environment = get_current_environment();  ///< a name's first entry wins
  std::vector<int> descriptors = {0, 1, 2};  ///< become 0, 1, ...; -1 is /dev/null; the rest close
  ProcessIsolation isolation = ProcessIsolation::same_group;
  std::filesystem::path directory;  ///< working directory; inherited if empty
};

/// A child process, which the destructor kills if it is still running.
class Process {
 public:
  explicit Process(const SpawnOptions& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Lets the child outlive this object.
  void detach() { exit_status_ = std::max(exit_status_, 0); }

  pid_t get_pid() const { return pid_; }
  bool has_exited();

  /// Returns the exit code, or 128 plus the signal number.
  int wait();

 private:
  void reap(int options);

  pid_t pid_ = 0;
  int exit_status_ = -1;
};

}  // namespace offramp
