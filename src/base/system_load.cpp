#include "base/system_load.hpp"

#include <unistd.h>

#include <array>
#include <ctime>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/text.hpp"
#include "base/units.hpp"

namespace offramp {
namespace {

/// Returns the CPU time of other processes on `cores` since an arbitrary epoch. See proc(5).
double read_external_cpu_seconds(const CpuAllocation& cores) {
  std::ifstream lines{"/proc/stat"};
  double ticks = 0;
  for (std::string line; std::getline(lines, line) && line.starts_with("cpu");) {
    std::istringstream fields{line};
    std::string name;
    fields >> name;
    std::array<double, 8> columns{};
    for (double& column : columns) fields >> column;
    const auto [user, nice, system, idle, iowait, irq, softirq, steal] = columns;
    if (const int core = parse_leading_integer(name.substr(3), -1);
        core >= 0 && CPU_ISSET(core, &cores.mask)) {
      ticks += user + nice + system + irq + softirq + steal;
    }
  }
  return (ticks / static_cast<double>(::sysconf(_SC_CLK_TCK))) -
         (static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

double measure_free_cores(const CpuAllocation& cores) {
  const Stopwatch stopwatch;
  const double start_seconds = read_external_cpu_seconds(cores);
  std::this_thread::sleep_for(std::chrono::milliseconds{50});
  return CPU_COUNT(&cores.mask) -
         ((read_external_cpu_seconds(cores) - start_seconds) / stopwatch.get_seconds());
}

}  // namespace

// The second sample filters out a process that is just starting or exiting.
bool are_cores_busy(const CpuAllocation& cores) {
  const auto is_overloaded = [&] { return measure_free_cores(cores) < 0.7 * cores.thread_count; };
  if (!is_overloaded()) return false;
  return is_overloaded();
}

}  // namespace offramp
