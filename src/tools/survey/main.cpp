// offramp-survey: reports the visible GPUs and their CPU affinity. It is a separate executable, so
// that a job that does not need the driver never loads it.
#include <sched.h>

#include <cstdlib>
#include <fstream>

#include "base/gcc_offloading.hpp"
#include "base/shared_library.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "device/cuda/cuda_device.hpp"
#include "device/gpu_affinity.hpp"

namespace {

/// Returns the cores of the device's NUMA node that the cgroup allows, or none if that is unknown.
cpu_set_t read_local_cores(const std::string& pci_address) {
  using namespace offramp;
  std::string ranges;  // such as "0-15,32-47"
  std::ifstream{"/sys/bus/pci/devices/" + normalize_text(pci_address) + "/local_cpulist"} >> ranges;
  cpu_set_t cores{};
  for (const std::string& range : split_list(ranges)) {
    const int last = parse_leading_integer(range.substr(range.find('-') + 1));
    for (int core = parse_leading_integer(range); core <= last; ++core) CPU_SET(core, &cores);
  }
  // The kernel intersects the mask with the cgroup's cpuset, and rejects an empty result.
  if (::sched_setaffinity(0, sizeof cores, &cores) != 0) return {};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

}  // namespace

// With any argument, exits with status 0 only if GCC's AMD GPU plugin finds a device.
int main(int argc, char** /*argv*/) try {
  using namespace offramp;
  if (argc > 1) {
    const SharedLibrary plugin{{std::string{gcc::amd_plugin}}};
    return plugin.get_function<int(unsigned)>("GOMP_OFFLOAD_get_num_devices")(0) > 0 ? EXIT_SUCCESS
                                                                                     : EXIT_FAILURE;
  }
  const std::vector<GpuProperties> gpus = list_cuda_devices();
  const Socket output{FileDescriptor{STDOUT_FILENO}};
  for (const GpuProperties& gpu : gpus) {
    GpuAffinity affinity{gpu.info};
    if (gpus.size() > 1) affinity.local_cores = read_local_cores(gpu.pci_address);
    output.send(affinity);
  }
  return EXIT_SUCCESS;
} catch (const std::exception&) {
  return EXIT_FAILURE;  // opening a device then reports the error
}
