#include "base/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <set>

#include "base/error.hpp"
#include "base/file_descriptor.hpp"
#include "base/loaded_code.hpp"
#include "base/text.hpp"

namespace offramp {

std::filesystem::path get_private_file(std::string_view name) {
  // This code is installed in bin/, lib/ or lib/offramp/.
  static const auto directory =
      find_mapped_file(reinterpret_cast<void*>(get_private_file)).path.parent_path();
  return (directory.filename() == "offramp" ? directory : directory.parent_path() / "lib/offramp") /
         name;
}

std::vector<std::string> get_current_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<char*> make_exec_array(const std::vector<std::string>& strings) {
  std::vector<char*> array;
  array.reserve(strings.size() + 1);
  for (const std::string& string : strings) array.push_back(const_cast<char*>(string.c_str()));
  array.push_back(nullptr);
  return array;
}

void exec_command(const std::vector<std::string>& command) {
  ::execvp(command.front().c_str(), make_exec_array(command).data());
  fail_errno("start " + command.front());
}

ProcessStatus read_process_status(pid_t pid) {
  std::string line;
  std::getline(std::ifstream{fmt::format("/proc/{}/stat", pid)}, line, '\0');
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (close == std::string::npos || close + 4 >= line.size()) return {};
  return {line.substr(open + 1, close - open - 1), line[close + 2],
          parse_leading_integer(line.substr(close + 4))};
}

Process::Process(const SpawnOptions& options) {
  // Duplicate above the target numbers, so that no dup2 overwrites a later source.
  const int count = static_cast<int>(options.descriptors.size());
  const FileDescriptor dev_null{
      check_system_call(::open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null")};
  std::vector<FileDescriptor> sources;
  for (const int descriptor : options.descriptors) {
    const int source = descriptor < 0 ? dev_null.get_fd() : descriptor;
    sources.emplace_back(
        check_system_call(::fcntl(source, F_DUPFD_CLOEXEC, count), "duplicate a file descriptor"));
  }

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < count; ++target) {
    ::posix_spawn_file_actions_adddup2(&actions, sources[target].get_fd(), target);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, count);

  if (!options.directory.empty()) {
    ::posix_spawn_file_actions_addchdir_np(&actions, options.directory.c_str());
  }

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t empty_mask;
  ::sigemptyset(&empty_mask);
  ::posix_spawnattr_setsigmask(&attributes, &empty_mask);
  short flags = POSIX_SPAWN_SETSIGMASK;
  if (options.isolation == ProcessIsolation::own_group) flags |= POSIX_SPAWN_SETPGROUP;
  if (options.isolation == ProcessIsolation::own_session) flags |= POSIX_SPAWN_SETSID;
  ::posix_spawnattr_setflags(&attributes, flags);

  // Remove duplicate names: getenv uses the first definition, libgomp the last.
  std::set<std::string> names;
  std::vector<std::string> environment;
  for (const std::string& variable : options.environment) {
    if (names.insert(variable.substr(0, variable.find('='))).second)
      environment.push_back(variable);
  }
  const auto arguments = make_exec_array(options.arguments);
  const int error = ::posix_spawnp(&pid_, arguments[0], &actions, &attributes, arguments.data(),
                                   make_exec_array(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) fail_errno("start " + options.arguments[0]);
}

Process::~Process() {
  if (!has_exited()) ::kill(pid_, SIGKILL);
  wait();
}

bool Process::has_exited() {
  reap(WNOHANG);
  return exit_status_ >= 0;
}

int Process::wait() {
  reap(0);
  return exit_status_;
}

void Process::reap(int options) {
  int status = 0;
  if (exit_status_ >= 0 || TEMP_FAILURE_RETRY(::waitpid(pid_, &status, options)) == 0) return;
  exit_status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace offramp
