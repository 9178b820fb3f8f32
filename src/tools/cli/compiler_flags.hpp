// Computes the GCC flags that offloading and Offramp's API add to the user's arguments.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace offramp {

enum class Language : std::uint8_t { c, cxx, fortran };

/// Returns OFFRAMP_CC, OFFRAMP_CXX or OFFRAMP_FC split at whitespace; the default is GCC.
std::vector<std::string> get_compiler(Language language);

/// The user's arguments follow `before`, and so override it. `after` contains the libraries.
struct CompilerFlags {
  std::vector<std::string> before;
  std::vector<std::string> after;
};

CompilerFlags get_compiler_flags(Language language, const std::vector<std::string>& arguments,
                                 bool show_translation);

}  // namespace offramp
