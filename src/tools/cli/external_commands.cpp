// Dispatches offramp bench and serve, which are separate executables so that `run` links neither
// the benchmarks nor MPI.
#include "base/error.hpp"
#include "base/process.hpp"
#include "tools/cli/commands.hpp"

namespace offramp {

void add_external_commands(CLI::App& app) {
  for (const auto& [name, description] :
       {std::pair{"bench", "Benchmark Offramp against baselines"},
        {"serve", "Export each node's devices to the other nodes; start it with mpirun or srun"}}) {
    CLI::App& command = *app.add_subcommand(name, description);
    command.prefix_command()->set_help_flag();
    command.callback([&command] {
      std::vector<std::string> arguments = command.remaining();
      arguments.insert(arguments.begin(), get_private_file("offramp-" + command.get_name()));
      if (command.get_name() == "serve" && !std::filesystem::exists(arguments.front())) {
        fail(ErrorCode::unavailable,
             "Offramp was built without MPI, as its self-contained wheel is; install Open MPI or "
             "MPICH with its headers, and build Offramp from source");
      }
      exec_command(arguments);
    });
  }
}

}  // namespace offramp
