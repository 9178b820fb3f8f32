// The checks of `offramp doctor` that concern interception.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace offramp {

/// Prints each finding immediately. A failure or a note includes the remedy.
class Findings {
 public:
  void add_pass(std::string_view subject, std::string_view text) const {
    print("pass", subject, text);
  }
  void add_note(std::string_view subject, std::string_view text) const {
    print("note", subject, text);
  }

  void add_failure(std::string_view subject, std::string_view text) {
    print("FAIL", subject, text);
    has_failure_ = true;
  }

  bool has_failure() const { return has_failure_; }

 private:
  static void print(std::string_view status, std::string_view subject, std::string_view text) {
    fmt::print("{}  {:<8} {}\n", status, subject, text);
  }

  bool has_failure_ = false;
};

/// Checks that the loader module works on this system.
void check_interception(Findings& findings);

/// Checks the libraries that the dynamic loader maps for the program, without running its code.
void check_program(Findings& findings, const std::string& name);

}  // namespace offramp
