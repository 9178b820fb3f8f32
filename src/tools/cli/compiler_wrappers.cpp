// Implements the compiler wrappers: offramp cc, c++, fc and f2py.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/compiler_flags.hpp"
#include "tools/cli/intel_options.hpp"

namespace offramp {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::array<std::string_view, 3> compiler_commands{"cc", "c++", "fc"};

std::string quote_for_shell(const std::string& argument) {
  const auto is_plain = [](unsigned char character) {
    return std::isalnum(character) != 0 || std::string_view{"+,-./:=@_"}.contains(character);
  };
  if (!argument.empty() && std::ranges::all_of(argument, is_plain)) return argument;
  std::string text = "'";
  for (const char character : argument)
    text += character == '\'' ? R"('\'')" : std::string{character};
  return text + '\'';
}

[[noreturn]] void exec_compiler(Language language, Arguments arguments) {
  arguments = translate_intel_options(language, arguments);
  const bool show_only = std::erase(arguments, "--show") > 0;
  const bool show_translation = std::erase(arguments, "--show-translation") > 0;
  const auto [before, after] = get_compiler_flags(
      language, show_only && arguments.empty() ? Arguments{"any.o"} : arguments, show_translation);
  // With an input file from -Xassembler, the assembler would not read the pipe.
  if (std::ranges::contains(before, "-Xassembler")) std::erase(arguments, "-pipe");
  Arguments command = get_compiler(language);
  for (const Arguments& part : {before, arguments, after}) command.append_range(part);
  if (!show_only) exec_command(command);
  for (const std::string& argument : command)
    fmt::print("{}{}", quote_for_shell(argument), &argument == &command.back() ? '\n' : ' ');
  std::exit(EXIT_SUCCESS);
}

[[noreturn]] void exec_f2py(const Arguments& arguments) {
  // In a virtual environment, the Python that installed Offramp is in the same bin directory.
  const std::filesystem::path sibling_python =
      get_private_file("../../bin/python3").lexically_normal();
  std::string python = get_environment_value("OFFRAMP_PYTHON");
  if (python.empty()) python = std::filesystem::exists(sibling_python) ? sibling_python : "python3";
  Arguments command{python, get_private_file("wrappers/offramp_f2py.py")};
  command.append_range(arguments);
  exec_command(command);
}

}  // namespace

void exec_if_compiler_wrapper(std::string_view command, Arguments arguments) {
  if (command == "f2py") exec_f2py(arguments);
  const auto* found = std::ranges::find(compiler_commands, command);
  if (found != compiler_commands.end()) {
    exec_compiler(static_cast<Language>(found - compiler_commands.begin()), std::move(arguments));
  }
}

void add_compiler_wrapper_commands(CLI::App& app) {
  app.add_subcommand("cc",
                     "gcc with the offloading flags; --show prints the command, and "
                     "--show-translation the translated #pragma offload code");
  app.add_subcommand("c++", "The same for g++");
  app.add_subcommand("fc", "The same for gfortran");
  app.add_subcommand("f2py", "The same for numpy's f2py");
}

}  // namespace offramp
