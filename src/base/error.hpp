// The exception type and the functions that throw it.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace offramp {

/// Classifies errors by how the caller can recover.
enum class ErrorCode : std::uint8_t {
  bad_argument,   ///< an argument is invalid
  unavailable,    ///< the device or library is missing
  out_of_memory,  ///< a smaller request may succeed
  device_lost,    ///< work in flight is lost
  system,         ///< a system call failed
  unsupported,    ///< another device may support it
  not_mapped,     ///< the host range has no mapping
  released,       ///< the handle is not valid
  forked,         ///< the handle belongs to the parent process
  failed,         ///< a kernel or routine ran, and reported an error
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error{message}, code_{code} {}

  ErrorCode get_code() const { return code_; }

 private:
  ErrorCode code_;
};

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error{code, fmt::format(format, std::forward<Args>(args)...)};
}

/// Throws "cannot <action>: <errno's text>".
[[noreturn]] void fail_errno(std::string_view action);

/// Returns `result`, or calls `fail_errno(action)` if it is negative.
template <class Result>
Result check_system_call(Result result, std::string_view action) {
  if (result < 0) fail_errno(action);
  return result;
}

}  // namespace offramp
