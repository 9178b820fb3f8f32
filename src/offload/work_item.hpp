// A call's arithmetic, in the terms of an efficiency table.
#pragma once

#include <array>

#include "calls/math_call.hpp"

namespace offramp {

/// `flops` operations at the efficiency that `routine` has on a square problem of order `size`.
struct WorkItem {
  Routine routine;
  bool has_vectors = false;
  double size = 0;
  double flops = 0;  ///< 0 in an unused item
  /// The geometric mean of the three sizes, where `size` is their minimum.
  double mean_size = size;
  /// If not 0, the time is that of reading this much memory, whatever the efficiency.
  double bytes = 0;
  double serial_step_count = 0;  ///< of such an item, if it is a substitution
};

/// The first item is that of the routine itself.
using WorkItems = std::array<WorkItem, 3>;

WorkItems list_work(const MathCall& call);

}  // namespace offramp
