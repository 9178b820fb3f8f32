// Implements `offramp kernel`. The Python package writes the kernel's specification.
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/program.hpp"

namespace offramp {
namespace {

struct KernelOptions {
  std::string name = "offramp";
  std::string display_name;
  std::string prefix;
  std::string python;
};

/// Its arguments are those of `install_kernel_spec`.
constexpr const char* install_script = R"(
import sys
sys.path[:] = filter(None, sys.path)  # without the working directory
import importlib.util
if importlib.util.find_spec("offramp") is None:
    sys.exit(f"offramp: {sys.executable} lacks Offramp's Python package; install it there, or "
             "name another interpreter with --python")
from offramp._kernel_spec import install_kernel_spec
install_kernel_spec(*sys.argv[1:])
)";

/// pip installs the command beside its environment's interpreter, which need not be in PATH.
std::string get_default_python(const std::filesystem::path& executable) {
  const std::filesystem::path sibling = executable.parent_path() / "python3";
  return std::filesystem::exists(sibling) ? sibling : sibling.filename();
}

}  // namespace

void add_kernel_command(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<KernelOptions>();
  CLI::App& kernel =
      *app.add_subcommand("kernel", "Install a Jupyter kernel that runs under 'offramp run'");
  kernel.footer(
      "Examples:\n"
      "  offramp kernel\n"
      "  offramp kernel --name offramp-gpu1 --device cuda:1 --memory 40%\n"
      "  jupyter kernelspec remove offramp");
  kernel.add_option("--name", options->name, "The kernel's identifier (default: offramp)")
      ->type_name("NAME");
  kernel.add_option("--display-name", options->display_name, "Its name in Jupyter's menus")
      ->type_name("TEXT");
  kernel
      .add_option("--prefix", options->prefix,
                  "Install it in this environment (default: for the current user)")
      ->type_name("DIRECTORY");
  kernel
      .add_option("--python", options->python,
                  "Its interpreter (default: python3, in the environment of this command)")
      ->type_name("FILE");
  kernel.callback([options, &invocation, get_run_arguments = add_forwarded_run_options(kernel)] {
    if (!invocation.verbatim.empty())
      fail(ErrorCode::bad_argument, "'offramp kernel' takes no program; use --python FILE");
    const std::vector<std::string> run_arguments = get_run_arguments();
    const std::filesystem::path executable = std::filesystem::read_symlink("/proc/self/exe");
    if (options->python.empty()) options->python = get_default_python(executable);
    try {
      std::vector<std::string> command{find_program(options->python),
                                       "-c",
                                       install_script,
                                       options->name,
                                       options->display_name,
                                       options->prefix,
                                       executable};
      command.append_range(run_arguments);
      exec_command(command);
    } catch (const StartError& error) {
      log_message(error.message);
      invocation.exit_code = error.exit_code;
    }
  });
}

}  // namespace offramp
