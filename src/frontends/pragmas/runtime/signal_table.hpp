// Tracks the `signal` tags that have not been waited for. Any thread may wait for any tag.
#pragma once

#include <map>
#include <mutex>

#include "frontends/pragmas/runtime/offload.hpp"

namespace offramp::pragmas {

class SignalTable {
 public:
  /// `offload` is null for work that ran on the host.
  void add(int device, unsigned long tag, std::shared_ptr<Offload> offload);

  /// Removes the pragma's `wait` tags. Throws UsageError for an unknown tag, unless `if` is false.
  Offloads extract(int device, const offramp_pragma& pragma);

  bool is_complete(int device, unsigned long tag);

 private:
  std::mutex mutex_;
  std::map<std::pair<int, unsigned long>, Offloads> by_tag_;
};

}  // namespace offramp::pragmas
