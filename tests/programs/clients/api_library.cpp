// A kernel library whose kernels return its VERSION.
#include <offramp/kernel.hpp>

#include "side_effects.hpp"

#ifndef VERSION
#define VERSION 0
#endif

const SideEffects side_effects{"library"};

OFFRAMP_KERNEL(get_version, offramp::Span<int> output) { output[0] = VERSION; }

extern "C" void get_version_plain(offramp::Span<int> output) { output[0] = VERSION; }
