// Estimates what a call takes in ScaLAPACK, and what assembling it takes. It times nothing.
#pragma once

#include "calls/scalapack_call.hpp"
#include "device/device.hpp"

namespace offramp {

/// How blocks travel between the ranks and the root.
enum class Transport : std::uint8_t { shared_memory, gemr2d };

/// `rank_rates` are those of one rank's BLAS.
double estimate_scalapack_seconds(const ScalapackCall& call, const ProcessGrid& grid,
                                  const HardwareRates& rank_rates);

/// Includes the scatter of the results.
double estimate_assembly_seconds(const ScalapackCall& call, const ProcessGrid& grid,
                                 std::uint64_t segment_bytes, Transport transport);

}  // namespace offramp
