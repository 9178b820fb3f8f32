// Reads Intel's environment variables.
#pragma once

#include <offramp/offramp.hpp>
#include <vector>

namespace offramp::pragmas {

/// Indexed by device number. Throws UsageError if OFFLOAD_DEVICES is not a list of numbers.
const std::vector<int>& get_worker_ordinals();

/// Starts the worker with the variables that MIC_ENV_PREFIX selects.
Device open_device(int number);

}  // namespace offramp::pragmas
