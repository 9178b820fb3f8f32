#include "frontends/directives/directive_error.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "base/text.hpp"

namespace offramp::directives {

void exit_with_error(const std::exception& error) {
  if (std::string_view{error.what()} == "the program is exiting") return;
  log_message(error.what());
  static constinit std::atomic<bool> has_failed = false;
  if (!has_failed.exchange(true)) std::exit(EXIT_FAILURE);
  std::fflush(nullptr);  // in an exit handler or another thread, where `exit` is undefined
  ::_exit(EXIT_FAILURE);
}

}  // namespace offramp::directives
