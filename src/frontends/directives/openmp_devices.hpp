// OpenMP's device numbers: the workers, and then the host.
#pragma once

#include "frontends/directives/region_runtime.hpp"

namespace offramp::directives {

/// OpenMP's `omp_initial_device` and `omp_invalid_device`.
inline constexpr int initial_device = -1;
inline constexpr int invalid_device = -4;

inline bool is_worker_number(int number) {
  return number >= 0 && number < region_runtime->get_device_count();
}

inline bool is_host_number(int number) {
  return number == initial_device || number == region_runtime->get_device_count();
}

inline int get_default_device() {
  // If offloading is mandatory, a libgomp without devices starts with `omp_invalid_device`.
  const int number = region_runtime->libgomp.get_default_device();
  return number == invalid_device && region_runtime->is_mandatory ? 0 : number;
}

}  // namespace offramp::directives
