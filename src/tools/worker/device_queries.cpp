// Overrides libgomp's device queries, which would report the worker as the host.
#include <atomic>

namespace {

constexpr int acc_device_not_host = 4;
constexpr int acc_device_radeon = 8;  // the worker's type; see docs/directives.md

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

constinit std::atomic<int> offramp_openmp_device_number = 0;
constinit std::atomic<int> offramp_openmp_device_count = 0;

int omp_is_initial_device() { return 0; }
int omp_is_initial_device_() { return 0; }
int omp_get_device_num() { return offramp_openmp_device_number; }
int omp_get_device_num_() { return offramp_openmp_device_number; }
int omp_get_num_devices() { return offramp_openmp_device_count; }
int omp_get_num_devices_() { return offramp_openmp_device_count; }
int omp_get_initial_device() { return offramp_openmp_device_count; }
int omp_get_initial_device_() { return offramp_openmp_device_count; }
int acc_on_device(int type) {
  return type == acc_device_not_host || type == acc_device_radeon ? 1 : 0;
}
int acc_on_device_h_(const int* type) { return acc_on_device(*type); }
}
#pragma GCC visibility pop
