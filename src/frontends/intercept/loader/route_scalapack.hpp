// Routes ScaLAPACK calls, such that all ranks of a grid take the same path.
#pragma once

#include <link.h>

namespace offramp::loader {

/// Finds the BLACS of `library` if it is a ScaLAPACK. The caller holds the loader lock.
void register_blacs(const link_map& library);

}  // namespace offramp::loader
