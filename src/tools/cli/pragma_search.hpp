// Detects Intel's offload pragmas in a compiler's input without running the preprocessor.
#pragma once

#include <string>
#include <vector>

namespace offramp {

struct PragmaSearch {
  std::string found_in;                  ///< the first file with offload syntax
  bool is_inconclusive = false;          ///< some input requires preprocessing
  bool requires_unified_memory = false;  ///< by OpenMP's `requires` directive
  bool selects_host_variant = false;     ///< by OpenMP's `kind(host)` or `kind(nohost)`
  std::vector<std::string> notes;
};

/// Scans the C and C++ sources in `arguments` and every non-system header that they could include.
/// Adds a note for Fortran directives, which are not translated.
PragmaSearch search_for_pragmas(const std::vector<std::string>& arguments);

}  // namespace offramp
