// Explains to the user why a program or library cannot be intercepted.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace offramp {

/// Returns the reason if the dynamic loader would not load Offramp into `file`.
std::optional<std::string> find_interception_obstacle(const std::string& file);

/// Returns the message for a `library` whose symbols could not be rewritten.
std::string describe_locked_library(std::string_view library);

}  // namespace offramp
