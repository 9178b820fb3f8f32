// Decides whether page tables see every write to a range of this process's memory.
#pragma once

#include <optional>

#include "base/byte_range.hpp"

namespace offramp {

/// Returns the whole mappings that hold `range`, if they are private and anonymous, no page of the
/// process can be pinned for DMA, and the program has no userfaultfd. A write through a second
/// mapping or by a device would go unseen.
std::optional<ByteRange> find_trackable_mappings(ByteRange range);

}  // namespace offramp
