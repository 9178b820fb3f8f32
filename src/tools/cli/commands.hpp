// Declares the subcommands, each of which registers its options and its callback.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

namespace offramp {

struct Invocation {
  /// The arguments from the first "--" on. They bypass the parser, which would split "[a,b]".
  std::vector<std::string> verbatim;
  int exit_code = 0;
};

void add_run_command(CLI::App& app, Invocation& invocation);
void add_kernel_command(CLI::App& app, Invocation& invocation);
void add_devices_command(CLI::App& app);
void add_doctor_command(CLI::App& app, Invocation& invocation);
void add_calibrate_command(CLI::App& app);
void add_external_commands(CLI::App& app);  ///< bench and serve

/// Adds the options of `run` to `command`. After parsing, the result returns those that were given
/// as arguments for `run`, or throws `bad_argument`.
std::function<std::vector<std::string>()> add_forwarded_run_options(CLI::App& command);

/// Execs cc, c++, fc or f2py, whose arguments bypass the parser. Returns for any other `command`.
void exec_if_compiler_wrapper(std::string_view command, std::vector<std::string> arguments);
void add_compiler_wrapper_commands(CLI::App& app);

}  // namespace offramp
