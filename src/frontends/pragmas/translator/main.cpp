// offramp-translate [--show] PROGRAM ARGUMENT...
//
// GCC runs each subprogram through this wrapper, with preprocessing as a separate step. The
// translation runs between that step and compilation.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/file_descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "frontends/pragmas/translator/tokens.hpp"
#include "frontends/pragmas/translator/translate.hpp"

namespace offramp::pragmas {
namespace {

using Arguments = std::vector<std::string>;

std::string read_file(const std::string& path) {
  const std::ifstream file{path};
  if (!file) fail_errno("read " + path);
  return (std::ostringstream{} << file.rdbuf()).str();
}

/// An anonymous in-memory file whose descriptor is inherited across exec.
class MemoryFile {
 public:
  explicit MemoryFile(const std::string& contents) {
    if (!(std::ofstream{get_path()} << contents << std::flush))
      fail_errno("write the translation to a memfd");
  }

  int get_fd() const { return descriptor_.get_fd(); }
  std::string get_path() const { return fmt::format("/proc/self/fd/{}", get_fd()); }

 private:
  FileDescriptor descriptor_{
      check_system_call(::memfd_create("offramp-translation", 0), "create a memfd")};
};

std::string preprocess(const std::string& compiler, const std::string& text) {
  const MemoryFile input{text};
  const MemoryFile output{""};
  Process process{{.arguments = {compiler, "-E", "-P", "-quiet", "-w", "-undef", "-nostdinc", "-"},
                   .descriptors = {input.get_fd(), output.get_fd(), STDERR_FILENO}}};
  if (process.wait() != 0) fail(ErrorCode::failed, "cannot expand the macros in a pragma");
  return read_file(output.get_path());
}

/// Returns the -std option for the default language standard of `compiler`.
std::string get_default_standard(const std::string& compiler, bool is_cxx) {
  const int date =
      parse_leading_integer(preprocess(compiler, is_cxx ? "__cplusplus" : "__STDC_VERSION__"));
  const int year = date / 100 % 100;  // C++14 and later are dated in the year that names them
  return fmt::format("-std=gnu{}{}", is_cxx ? "++" : "", year);
}

Language get_language(const Arguments& command) {
  // These change the grammar or a type, and mean the same to GCC and libclang.
  constexpr auto shared_features = std::to_array<std::string_view>(
      {"asm", "gnu-keywords", "operator-names", "ms-extensions", "dollars-in-identifiers",
       "char8_t", "coroutines", "signed-char", "unsigned-char", "short-enums", "short-wchar",
       "access-control", "aligned-new", "sized-deallocation", "gnu89-inline"});
  constexpr auto shared_limits =
      std::to_array<std::string_view>({"-ftemplate-depth=", "-fconstexpr-depth=", "-fpack-struct"});
  Language language{.is_cxx = command[0].ends_with("plus")};
  std::string& standard = language.standard;
  for (const std::string_view argument : command) {
    if (argument.starts_with("-std=")) standard = argument;
    if (argument == "-ansi") standard = language.is_cxx ? "-std=c++98" : "-std=c89";
    const bool is_shared_feature =
        argument.starts_with("-f") &&
        std::ranges::contains(shared_features,
                              argument.substr(argument.starts_with("-fno-") ? 5 : 2));
    if (is_shared_feature || std::ranges::any_of(shared_limits, [&](std::string_view limit) {
          return argument.starts_with(limit);
        })) {
      language.flags.emplace_back(argument);
    }
  }
  if (standard.empty()) standard = get_default_standard(command[0], language.is_cxx);
  return language;
}

/// With --coverage, GCC 12's driver leaves out the space after this option.
void repair_options(Arguments& command) {
  constexpr std::string_view option = "-fprofile-update=prefer-atomic";
  const auto joined = std::ranges::find_if(command, [&](const std::string& argument) {
    return argument.starts_with(option) && argument != option;
  });
  if (joined == command.end()) return;
  joined->erase(0, option.size());
  command.emplace(joined, option);
}

void run_wrapped_command(Arguments command) {
  const bool show_only = command.at(0) == "--show";
  if (show_only) command.erase(command.begin());
  if (!command.at(0).ends_with("cc1") && !command[0].ends_with("cc1plus")) exec_command(command);
  repair_options(command);
  const auto flag = std::ranges::find(command, "-fpreprocessed");
  if (flag == command.end()) {
    std::erase_if(
        command, [](const std::string& argument) { return argument == "-C" || argument == "-CC"; });
    command.emplace_back("-dD");
    exec_command(command);
  }

  std::string& input = flag[1];
  const std::string translated =
      translate(read_file(input), get_language(command),
                [&](const std::string& text) { return preprocess(command[0], text); });
  if (show_only) return fmt::print("{}", format_listing(translated));
  const MemoryFile file{translated};
  input = file.get_path();
  exec_command(command);
}

}  // namespace
}  // namespace offramp::pragmas

int main(int argc, char** argv) try {
  offramp::pragmas::run_wrapped_command({argv + 1, argv + argc});
  return EXIT_SUCCESS;
} catch (const offramp::pragmas::SourceError& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
} catch (const std::exception& error) {
  offramp::log_message(error.what());
  return EXIT_FAILURE;
}
