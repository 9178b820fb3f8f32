// Lists the locations where NVIDIA's libraries may be installed.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace offramp::cuda {

/// Returns the search paths for a `library` such as "cublas", in order. `versions` are the soname
/// versions that the driver supports, newest first.
std::vector<std::string> list_library_paths(std::string_view library,
                                            std::span<const int> versions);

}  // namespace offramp::cuda
