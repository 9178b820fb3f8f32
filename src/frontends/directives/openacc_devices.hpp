// OpenACC's current device, and entry points that act on it.
#pragma once

#include "frontends/directives/entry_points.hpp"
#include "frontends/directives/region_runtime.hpp"

namespace offramp::directives {

/// Returns this thread's device, or null for the host.
TargetDevice* get_current_device();

/// Calls `Function` with the current device, or libgomp's own routine if that is the host.
template <auto Function>
struct OnCurrentDevice;

template <class Result, class... Parameters, Result (*Function)(TargetDevice&, Parameters...)>
struct OnCurrentDevice<Function> {
  static Result call(Parameters... arguments) {
    TargetDevice* device = get_current_device();
    if (device != nullptr) return Function(*device, arguments...);
    return reinterpret_cast<Result (*)(Parameters...)>(original)(arguments...);
  }

  static inline constinit void* original = nullptr;
};

/// Names that share a `Function` must be synonyms.
template <auto Function>
void add_device_routine(EntryPointTable& table, std::string name) {
  table.add<OnCurrentDevice<Function>::call>(std::move(name), &OnCurrentDevice<Function>::original);
}

}  // namespace offramp::directives
