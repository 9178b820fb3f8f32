// Locates the pip and conda environments that may provide a device's libraries.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

struct PythonEnvironment {
  std::filesystem::path library_directory;                 ///< conda's packages install here
  std::vector<std::filesystem::path> package_directories;  ///< wheels install here
};

/// Returns the program's environment, VIRTUAL_ENV, CONDA_PREFIX, the environment that holds
/// Offramp, and ~/.local, in that order.
std::vector<PythonEnvironment> list_python_environments();

/// Returns the entries of `directory` whose names start with `name_prefix`, sorted.
std::vector<std::filesystem::path> list_directory_entries(const std::filesystem::path& directory,
                                                          std::string_view name_prefix);

}  // namespace offramp
