#include "frontends/intercept/engine/process_pool.hpp"

#include <fstream>
#include <sstream>
#include <string>

namespace offramp {
namespace {

bool is_forked_without_exec() {
  constexpr unsigned forked_without_exec_flag = 0x40;  // the kernel's PF_FORKNOEXEC
  constexpr int field_count_before_flags = 6;          // after the name
  std::string status;
  std::getline(std::ifstream{"/proc/self/stat"}, status, '\0');
  std::istringstream fields{status.substr(status.rfind(')') + 1)};
  std::string skipped;
  for (int index = 0; index < field_count_before_flags; ++index) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return (flags & forked_without_exec_flag) != 0;
}

bool is_spawned_by_python_pool() {
  std::ifstream arguments{"/proc/self/cmdline"};
  for (std::string argument; std::getline(arguments, argument, '\0');) {
    if (argument == "--multiprocessing-fork" || argument.ends_with("loky.backend.popen_loky_posix"))
      return true;
  }
  return false;
}

}  // namespace

bool is_pool_process() { return is_forked_without_exec() || is_spawned_by_python_pool(); }

}  // namespace offramp
