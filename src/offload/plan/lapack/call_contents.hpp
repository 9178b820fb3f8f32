// Hashes and copies the contents of a LAPACK call's arrays, whatever their leading dimensions.
#pragma once

#include "base/hash.hpp"
#include "base/thread_pool.hpp"
#include "calls/lapack_call.hpp"

namespace offramp {

/// Covers all that determines the result: the routine, its options and the elements that it reads.
Hash hash_inputs(const LapackCall& call);

/// `call` must have completed.
Hash hash_outputs(const LapackCall& call);

std::uint64_t count_packed_output_bytes(const LapackCall& call);

/// Returns `call` with its outputs in consecutive memory at `start`.
LapackCall pack_outputs(const LapackCall& call, std::byte* start);

/// Copies the results of `source`, which has completed, to the arrays of the equal call `target`.
void copy_outputs(ThreadPool& thread_pool, const LapackCall& source,
                  const LapackCall& target) noexcept;

}  // namespace offramp
