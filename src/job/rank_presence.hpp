// Lets the ranks of one node find out, without MPI, whether all of them run under Offramp.
#pragma once

#include "base/file_descriptor.hpp"
#include "job/settings.hpp"

namespace offramp {

/// Announces the rank of this `offramp run` while the result is open. Failure leaves it closed.
FileDescriptor announce_rank(const JobSettings& settings);

/// Whether all `rank_count` ranks are announced, with the offload mode and the skipped routines of
/// `settings`. After MPI_Init, which waits for all ranks, each of them gets the same answer.
bool are_all_ranks_announced(const JobSettings& settings, int rank_count);

}  // namespace offramp
