// The plan for a call whose arrays are on the device already, as in the API.
#pragma once

#include <optional>
#include <vector>

#include "offload/plan/relocation.hpp"
#include "runtime/context.hpp"

namespace offramp {

/// Locations in scratch memory are offsets in `placeholder`. For a LAPACK call, that memory starts
/// with a 32-bit `info` for each launch.
struct ResidentPlan {
  std::vector<Command> launches;
  std::uint64_t scratch_bytes = 0;
};

/// Returns nothing if the device cannot compute `call` without the host. The arrays of an FFT may
/// overlap and need no alignment, and its input stays intact unless it is the output.
/// `allows_packing` gives a BLAS call the workspace that only makes it faster.
std::optional<ResidentPlan> build_resident_plan(Context& context, const Command& call,
                                                bool allows_packing);

}  // namespace offramp
