// Blocks streams, so that tests can observe work in flight without depending on timing.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <offramp/offramp.hpp>
#include <string>

namespace offramp {

/// A kernel on a stream of its own that runs until a FIFO is opened for writing.
class Gate {
 public:
  Gate() {
    ::mkfifo(path_.c_str(), 0600);
    stream_.launch([](const char* path) { ::close(::open(path, O_RDONLY)); }, path_);
    // ThreadSanitizer cannot see synchronization through another process.
    const auto wait_until_open = [](void* flag, offramp_status) {
      static_cast<std::atomic<bool>*>(flag)->wait(false);
    };
    check(offramp_notify(stream_.handle(), wait_until_open, &is_open_));
    opened_event = stream_.record();
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    open();
    offramp_finish(stream_.handle());
  }

  void open() {
    is_open_ = true;
    is_open_.notify_all();
    if (const int fd = ::open(path_.c_str(), O_WRONLY); fd >= 0) ::close(fd);
    ::unlink(path_.c_str());
  }

  Event opened_event;

 private:
  std::string path_ = testing::TempDir() + "offramp-gate-" + std::to_string(::getpid());
  std::atomic<bool> is_open_ = false;
  Stream stream_{device("cpu:3")};
};

}  // namespace offramp
