// The error for an invalid pragma, which neither `optional` nor `status` suppresses.
#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace offramp::pragmas {

struct UsageError : std::runtime_error {
  template <class... Args>
  explicit UsageError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error{fmt::format(format, std::forward<Args>(args)...)} {}
};

}  // namespace offramp::pragmas
