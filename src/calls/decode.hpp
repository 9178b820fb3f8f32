// Decodes the arguments of an intercepted call.
#pragma once

#include <expected>

#include "calls/frame.hpp"
#include "calls/math_call.hpp"
#include "calls/skip_reason.hpp"

namespace offramp {

/// Returns a valid, non-empty, column-major call, or why only the host can run it.
/// `words` is laid out as a `Frame`. A LAPACKE call's `info` points at the frame's result.
/// `fft` is the plan of an FFT, and otherwise null.
std::expected<MathCall, SkipReason> decode_call(Routine routine, Convention convention,
                                                bool is_ilp64, Word* words, const FftCall* fft);

}  // namespace offramp
