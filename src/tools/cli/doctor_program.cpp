#include "tools/cli/doctor_program.hpp"

#include <sys/auxv.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/shared_library.hpp"
#include "job/executable.hpp"
#include "job/service.hpp"
#include "tools/cli/doctor_regions.hpp"
#include "tools/cli/program.hpp"
#include "tools/cli/program_environment.hpp"

namespace offramp {
namespace {

/// Runs the dynamic loader on `file` as ldd does, and returns its output.
std::string list_libraries(JobService& service, const std::string& file) {
  auto [local, peer] = Socket::create_pair();
  const std::string loader = find_containing_file(reinterpret_cast<void*>(::getauxval(AT_BASE)));
  std::vector<std::string> environment = build_program_environment(service.get_state().settings);
  std::erase_if(environment,
                [](const std::string& entry) { return entry.starts_with("OMP_TARGET_OFFLOAD="); });
  environment.emplace_back("LD_TRACE_LOADED_OBJECTS=1");
  const Process process{{.arguments = {loader, std::filesystem::absolute(file)},
                         .environment = environment,
                         .descriptors = {-1, peer.get_fd(), peer.get_fd()}}};
  peer = {};
  std::string text;
  std::array<char, 8192> line{};
  for (ssize_t size = 1; size > 0;) {
    service.serve_until_readable(local.get_fd());
    size = ::read(local.get_fd(), line.data(), line.size());
    text.append(line.data(), std::max<ssize_t>(size, 0));
  }
  return text;
}

/// Heuristic: every BLAS or FFTW has one of these strings in its error messages or wisdom code.
bool has_static_blas_or_fftw(const std::string& file) {
  std::ifstream stream{file, std::ios::binary};
  for (std::string text; std::getline(stream, text, '\0');) {
    if (text.contains("DGEMM ") || text.contains("fftw_wisdom")) return true;
  }
  return false;
}

}  // namespace

void check_interception(Findings& findings) {
  JobService service{{}};
  const std::string output = list_libraries(service, get_private_file("offramp-server"));
  if (output.contains("audit")) {
    findings.add_failure("loader",
                         "the dynamic loader rejects Offramp's module; reinstall Offramp");
  } else {
    findings.add_pass("loader", "the dynamic loader accepts Offramp's module");
  }
}

void check_program(Findings& findings, const std::string& name) {
  std::string file = name;
  try {
    if (!std::filesystem::is_regular_file(name)) file = find_program(name);
  } catch (const StartError& error) {
    throw Error{ErrorCode::bad_argument, error.message};
  }
  if (const auto obstacle = find_interception_obstacle(file)) {
    findings.add_failure("program", *obstacle);
    return;
  }

  JobService service{{}};
  std::istringstream listing{list_libraries(service, file)};
  for (std::string line; std::getline(listing, line);) {
    if (line.ends_with("not found")) {
      findings.add_failure("program", line.substr(1) + "; set LD_LIBRARY_PATH as for a real run");
    }
  }
  const JobState& state = service.get_state();
  const bool has_regions = check_regions(findings, file, state);
  bool has_libraries = false;
  for (std::size_t group = 0; group < state.libraries.size(); ++group) {
    for (const NameList::Name& library : state.libraries[group].get_names()) {
      findings.add_pass(library_group_names[group],
                        fmt::format("{}: Offramp intercepts its calls", library.view()));
      has_libraries = true;
    }
  }
  for (const NameList::Name& library : state.locked_libraries.get_names()) {
    findings.add_failure("library", describe_locked_library(library.view()));
  }
  if (has_libraries || has_regions || findings.has_failure()) return;
  if (has_static_blas_or_fftw(file)) {
    findings.add_failure("program", file +
                                        " has a statically linked BLAS or FFTW, which cannot be "
                                        "intercepted; link the shared library");
  } else {
    findings.add_note(
        "program", file +
                       " loads no BLAS, LAPACK or FFTW at start-up. Scripts and interpreters load "
                       "them later: count its calls with 'offramp run --offload never'");
  }
}

}  // namespace offramp
