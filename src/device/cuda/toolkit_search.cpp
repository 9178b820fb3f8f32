#include "device/cuda/toolkit_search.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <ranges>

#include "base/text.hpp"
#include "device/python_environments.hpp"

namespace offramp::cuda {
namespace {

namespace fs = std::filesystem;

/// As if linked with the toolkit in CUDA_HOME: it determines the version, and only LD_LIBRARY_PATH
/// can supply another build of that version.
void add_cuda_home_paths(const std::string& file_name, std::vector<std::string>& paths) {
  const fs::path home = get_environment_value("CUDA_HOME");
  const std::string overrides = get_environment_value("LD_LIBRARY_PATH");
  for (const char* directory : {"lib64", "lib"}) {
    std::error_code ignored;
    if (home.empty() || !fs::exists(home / directory / file_name, ignored)) continue;
    for (const auto entry : std::views::split(overrides, ':')) {
      const fs::path path = fs::path{std::string_view{entry}} / file_name;
      if (!entry.empty() && fs::exists(path, ignored)) paths.push_back(path);
    }
    paths.push_back(home / directory / file_name);
  }
}

std::vector<fs::path> list_other_directories(std::string_view library) {
  std::vector<fs::path> directories{""};  // the loader's search path
  for (const PythonEnvironment& environment : list_python_environments()) {
    directories.push_back(environment.library_directory);
    for (const fs::path& packages : environment.package_directories) {
      // The wheels of CUDA 12 have a directory for each library, and later ones for each release.
      const fs::path wheels = packages / "nvidia";
      for (const fs::path& release : list_directory_entries(wheels, "cu1"))
        directories.push_back(release / "lib");
      directories.push_back(wheels / library / "lib");
    }
  }
  directories.emplace_back("/usr/local/cuda/lib64");
  return directories;
}

}  // namespace

std::vector<std::string> list_library_paths(std::string_view library,
                                            std::span<const int> versions) {
  const auto file_names = std::views::transform(
      versions, [&](int version) { return fmt::format("lib{}.so.{}", library, version); });
  std::vector<std::string> paths;
  for (const std::string& file_name : file_names) add_cuda_home_paths(file_name, paths);
  for (const fs::path& directory : list_other_directories(library)) {
    for (const std::string& file_name : file_names) paths.push_back(directory / file_name);
  }
  return paths;
}

}  // namespace offramp::cuda
