// Loads the client's libraries into the worker.
#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <string>

#include "base/loaded_code.hpp"

namespace offramp {

class LibraryLoader {
 public:
  /// Loads the library on first use, and reloads it if its file has changed. Not thread-safe.
  const void* resolve_address(const CodeLocation& code);

  /// Runs library constructors on the calling thread, which must have the system call filter.
  [[noreturn]] void run_load_loop();

 private:
  struct LoadedLibrary {
    void* handle = nullptr;
    std::uint64_t file_version = 0;
  };

  void* load(const std::string& path, std::uint64_t file_version);

  std::map<std::string, LoadedLibrary> loaded_;
  std::mutex mutex_;
  std::condition_variable task_ready_;
  std::packaged_task<void*()> task_;
};

}  // namespace offramp
