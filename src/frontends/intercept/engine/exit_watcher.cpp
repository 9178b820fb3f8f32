#include "frontends/intercept/engine/exit_watcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"

namespace offramp {
namespace {

// This symlink disappears when the main thread exits, and reading it needs no file descriptor.
bool has_main_thread_exited() {
  char character = 0;
  return ::readlink("/proc/self/exe", &character, 1) < 0;
}

bool has_only_offramp_threads() {
  std::error_code error;
  const std::filesystem::directory_iterator tasks{"/proc/self/task", error};
  return !error && std::all_of(begin(tasks), end(tasks), [](const auto& task) {
    const ProcessStatus thread =
        read_process_status(parse_leading_integer(task.path().filename().string()));
    return thread.state == 'Z' || thread.name.starts_with("offramp-");
  });
}

}  // namespace

void start_exit_watcher() {
  start_thread("offramp-watch", [] {
    while (!has_main_thread_exited() || !has_only_offramp_threads()) {
      std::this_thread::sleep_for(std::chrono::milliseconds{250});
    }
    std::exit(EXIT_SUCCESS);
  }).detach();
}

}  // namespace offramp
