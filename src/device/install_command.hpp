// Formats the command line that installs a device's missing libraries from wheels.
#pragma once

#include <string>
#include <string_view>

namespace offramp {

/// The command targets the environment that holds Offramp, whether or not that is activated.
std::string format_install_command(std::string_view requirement);

/// Selects the newest CUDA release that both the driver and Offramp's extras support.
std::string format_cuda_install_command();

}  // namespace offramp
