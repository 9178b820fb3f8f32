#include "device/install_command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "base/process.hpp"
#include "base/shared_library.hpp"

namespace offramp {
namespace {

bool is_created_by_uv(const std::filesystem::path& prefix) {
  std::ifstream configuration{prefix / "pyvenv.cfg"};
  for (std::string line; std::getline(configuration, line);) {
    if (line.starts_with("uv =")) return true;
  }
  return false;
}

}  // namespace

std::string format_install_command(std::string_view requirement) {
  const auto prefix = get_private_file("../..").lexically_normal();
  const std::string python = prefix / "bin/python";
  if (is_created_by_uv(prefix))  // such an environment has no pip
    return fmt::format("uv pip install --python '{}' '{}'", python, requirement);
  std::error_code ignored;
  if (std::filesystem::exists(python, ignored))
    return fmt::format("'{}' -m pip install '{}'", python, requirement);
  return fmt::format("pip install '{}'", requirement);
}

std::string format_cuda_install_command() {
  constexpr int max_toolkit_version = 13;
  int driver_version = 0;
  SharedLibrary{{"libcuda.so.1"}}.get_function<int(int*)>("cuDriverGetVersion")(&driver_version);
  return format_install_command(fmt::format("cuda-toolkit[cublas,cusolver,cufft]=={}.*",
                                            std::min(driver_version / 1000, max_toolkit_version)));
}

}  // namespace offramp
