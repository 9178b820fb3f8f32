#include "device/openblas_search.hpp"

#include "device/python_environments.hpp"

namespace offramp {

std::vector<std::string> list_openblas_paths() {
  // On Fedora and RHEL the plain name is the serial build, and the first two are the threaded ones.
  std::vector<std::string> paths{"libopenblasp.so.0", "libopenblaso.so.0", "libopenblas.so.0",
                                 "libopenblas.so"};
  for (const PythonEnvironment& environment : list_python_environments()) {
    paths.push_back(environment.library_directory / "libopenblas.so.0");
    for (const std::filesystem::path& packages : environment.package_directories)
      paths.push_back(packages / "scipy_openblas32/lib/libscipy_openblas.so");
  }
  return paths;
}

}  // namespace offramp
