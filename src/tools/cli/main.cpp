#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tools/cli/commands.hpp"

namespace {

constexpr int usage_error = 2;

}  // namespace

int main(int argc, char** argv) try {
  using namespace offramp;
  if (argc > 1) exec_if_compiler_wrapper(argv[1], {argv + 2, argv + argc});
  CLI::App app{
      "Offloads an unmodified program's BLAS, LAPACK and FFTW calls to a GPU, a CPU worker or "
      "another node.",
      "offramp"};
  app.set_version_flag("--version", "offramp " OFFRAMP_VERSION);
  app.footer(
      "Examples:\n"
      "  offramp doctor                                 check this machine\n"
      "  offramp run --offload never -- pw.x -i in      bound the GPU speedup\n"
      "  offramp run -- pw.x -i in                      offload where faster");
  app.require_subcommand(0, 1);
  char** separator = std::find(argv, argv + argc, std::string_view{"--"});
  Invocation invocation{.verbatim{separator, argv + argc}};
  add_run_command(app, invocation);
  add_kernel_command(app, invocation);
  add_devices_command(app);
  add_doctor_command(app, invocation);
  add_calibrate_command(app);
  add_external_commands(app);
  add_compiler_wrapper_commands(app);
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail(ErrorCode::bad_argument, "{}; see 'offramp --help'", error.what());
  }
  if (app.get_subcommands().empty()) {
    fail(ErrorCode::bad_argument,
         "expected a command: run, kernel, devices, doctor, calibrate, bench, serve, cc, c++, fc "
         "or f2py");
  }
  return invocation.exit_code;
} catch (const std::exception& error) {
  offramp::log_message(error.what());
  const auto* offramp_error = dynamic_cast<const offramp::Error*>(&error);
  return offramp_error != nullptr && offramp_error->get_code() == offramp::ErrorCode::bad_argument
             ? usage_error
             : EXIT_FAILURE;
}
