// The table of FFTW plans that are candidates for offload, keyed by handle.
#pragma once

#include <atomic>
#include <cstdint>

#include "calls/fft_call.hpp"
#include "job/profile.hpp"

namespace offramp::loader {

/// While this is 0, executions skip the lookup.
inline constinit Counter registered_plan_count asm("offramp_plan_count") = 0;

/// If its bucket is full, `plan` is not registered and runs on the host.
void register_plan(std::uint64_t handle, const void* library, const FftCall& plan);

/// Returns null unless `library` created `handle`: handles of different libraries may be equal.
const FftCall* find_plan(std::uint64_t handle, const void* library);

void unregister_plan(std::uint64_t handle);
void unregister_plans(const void* library);

}  // namespace offramp::loader
