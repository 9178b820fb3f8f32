// Errors, events and owning handles of the C++ interface.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <utility>

#include "offramp.h"

namespace offramp::inline v1 {

class Error : public std::runtime_error {
 public:
  Error(offramp_status status, const std::string& message)
      : std::runtime_error{message}, status_{status} {}

  offramp_status status() const { return status_; }

 private:
  offramp_status status_;
};

/// Uses snprintf, because std::to_string prevents a library that calls it from being unloaded.
[[noreturn]] inline void refuse(const char* format, std::size_t first, std::size_t second = 0) {
  char message[120];
  std::snprintf(message, sizeof message, format, first, second);
  throw Error{OFFRAMP_BAD_ARGUMENT, message};
}

inline void check(offramp_status status) {
  if (status != OFFRAMP_OK) throw Error{status, offramp_error()};
}

/// Each wait throws if the work failed or was skipped.
struct Event {
  void wait() const { check(offramp_wait(raw, -1)); }

  /// Returns false on timeout.
  bool wait_for(std::chrono::duration<double> timeout) const {
    const offramp_status status = offramp_wait(raw, std::max(0.0, timeout.count()));
    if (status != OFFRAMP_TIMEOUT) check(status);
    return status == OFFRAMP_OK;
  }

  bool is_done() const { return wait_for({}); }

  offramp_event raw{};
};

/// Owns a handle of the C interface.
class Handle {
 public:
  explicit Handle(offramp_handle handle = 0) : handle_{handle} {}
  Handle(Handle&& other) noexcept : handle_{std::exchange(other.handle_, 0)} {}
  Handle& operator=(Handle&& other) noexcept {
    offramp_release(std::exchange(handle_, std::exchange(other.handle_, 0)));
    return *this;
  }
  ~Handle() { offramp_release(handle_); }

  offramp_handle handle() const { return handle_; }

 protected:
  offramp_handle handle_;
};

/// Returns the current JSON report.
inline std::string report() {
  const char* json = "";
  check(offramp_report(&json));
  return json;
}

}  // namespace offramp::inline v1
