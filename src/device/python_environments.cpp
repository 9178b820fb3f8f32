#include "device/python_environments.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "base/text.hpp"

namespace offramp {
namespace {

PythonEnvironment describe_environment(const std::filesystem::path& prefix) {
  PythonEnvironment environment{prefix / "lib"};
  for (const char* library_directory : {"lib", "lib64"}) {
    for (const auto& python : list_directory_entries(prefix / library_directory, "python3")) {
      for (const char* name : {"site-packages", "dist-packages"}) {  // Debian's name is the second
        std::error_code ignored;
        if (std::filesystem::is_directory(python / name, ignored))
          environment.package_directories.push_back(python / name);
      }
    }
  }
  return environment;
}

}  // namespace

std::vector<PythonEnvironment> list_python_environments() {
  std::vector<std::filesystem::path> prefixes;
  for (const std::string_view name : {program_prefix_variable, {"VIRTUAL_ENV"}, {"CONDA_PREFIX"}})
    prefixes.emplace_back(get_environment_value(name));
  prefixes.push_back(get_private_file("../..").lexically_normal());
  prefixes.push_back(std::filesystem::path{get_environment_value("HOME")} / ".local");
  std::vector<PythonEnvironment> environments;
  for (const std::filesystem::path& prefix : prefixes) {
    if (prefix.is_absolute()) environments.push_back(describe_environment(prefix));
  }
  return environments;
}

std::vector<std::filesystem::path> list_directory_entries(const std::filesystem::path& directory,
                                                          std::string_view name_prefix) {
  std::vector<std::filesystem::path> entries;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{directory, ignored}) {
    if (entry.path().filename().string().starts_with(name_prefix)) entries.push_back(entry);
  }
  std::ranges::sort(entries);
  return entries;
}

}  // namespace offramp
