// Decodes the arguments of an FFTW planner call.
#pragma once

#include "calls/fft_call.hpp"
#include "calls/fftw_table.hpp"
#include "calls/frame.hpp"

namespace offramp::loader {

/// FFTW must have accepted the arguments.
FftCall read_plan(const FftwRow& row, const FftwMangling& mangling, const Word* frame);

}  // namespace offramp::loader
