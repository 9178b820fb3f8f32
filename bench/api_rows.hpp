// Helpers shared by the API and directive rows.
#pragma once

#include "harness.hpp"

namespace offramp::bench {

/// Starts offramp-bench-api on `device`, with the command prefix `prefix`.
ScriptClient start_api_client(const std::string& device, Arguments prefix = {});

/// Returns a timer that sends "CASE SIZE" after the previous client's threads stop spinning.
std::function<double()> make_timer(ScriptClient& client, const std::string& name,
                                   std::int64_t size);

Result make_result(std::string case_name, std::string peer, double offramp_seconds,
                   double baseline_seconds, double target);

std::string format_rates(std::int64_t bytes, double offramp_seconds, double baseline_seconds);

/// launch_opencl.c, built for any PoCL. Throws `unavailable` if the build fails.
class Pocl : TemporaryDirectory {
 public:
  Pocl();
  ScriptClient start(Arguments prefix) const {
    return {std::move(prefix), {get_path() / "opencl"}};
  }
};

/// launch_openmp.c, built by clang for its libomptarget. Throws `unavailable` if the build fails.
class Libomptarget : TemporaryDirectory {
 public:
  Libomptarget();
  ScriptClient start(Arguments prefix = {}) const;
};

}  // namespace offramp::bench
