// The plan for one FFT call on one device.
#pragma once

#include <memory>

#include "offload/execution_plan.hpp"
#include "offload/plan/operand_history.hpp"

namespace offramp {

/// `call` must be supported. A batch that does not fit the device runs in chunks, but the whole
/// result is in host memory before the output changes.
std::unique_ptr<ExecutionPlan> build_fft_plan(const FftCall& call, const Residency& residency);

}  // namespace offramp
