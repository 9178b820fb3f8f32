// Reports a construct or a call that cannot be carried out.
#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace offramp::directives {

struct DirectiveError : std::runtime_error {
  template <class... Values>
  explicit DirectiveError(fmt::format_string<Values...> format, Values&&... values)
      : std::runtime_error{fmt::format(format, std::forward<Values>(values)...)} {}
};

/// Prints `error` and exits, as libgomp does. Returns if it only says that unfinished work was
/// dropped because the program is exiting.
void exit_with_error(const std::exception& error);

}  // namespace offramp::directives
