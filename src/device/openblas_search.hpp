// Lists the locations where OpenBLAS may be installed.
#pragma once

#include <string>
#include <vector>

namespace offramp {

/// Returns the system's names first, then conda's package and the wheel in each environment.
std::vector<std::string> list_openblas_paths();

}  // namespace offramp
