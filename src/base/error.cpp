#include "base/error.hpp"

#include <cerrno>
#include <system_error>

namespace offramp {

void fail_errno(std::string_view action) {
  const int code = errno;
  fail(code == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::system, "cannot {}: {}", action,
       std::generic_category().message(code));
}

}  // namespace offramp
