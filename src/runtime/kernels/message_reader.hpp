// Decodes the strings and numbers that a kernel has written to its mailbox.
#pragma once

#include <string>
#include <string_view>

namespace offramp {

/// Methods throw `bad_argument` if the message is malformed.
class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes) : remaining_{bytes} {}

  std::string_view read_string();

  /// Reads a format string and formats all remaining values with it.
  std::string read_formatted();

 private:
  template <class Value>
  Value read_value();

  std::string_view remaining_;
};

}  // namespace offramp
