#include "frontends/pragmas/runtime/signal_table.hpp"

#include <algorithm>

#include "frontends/pragmas/runtime/usage_error.hpp"

namespace offramp::pragmas {
namespace {

[[noreturn]] void throw_unknown_tag(int device, unsigned long tag) {
  throw UsageError{
      "cannot wait for tag {:#x}: mic:{} has no signal with that tag; start the work with "
      "signal(tag) on the same device, and wait for it once",
      tag, device};
}

}  // namespace

void SignalTable::add(int device, unsigned long tag, std::shared_ptr<Offload> offload) {
  const std::lock_guard lock{mutex_};
  Offloads& offloads = by_tag_[{device, tag}];
  std::erase_if(offloads, [](const auto& earlier) {
    return earlier->has_succeeded() || earlier->was_skipped();
  });
  if (offload) offloads.push_back(std::move(offload));
}

Offloads SignalTable::extract(int device, const offramp_pragma& pragma) {
  Offloads extracted;
  if (pragma.wait_count == 0) return extracted;
  const std::span tags{pragma.waits, static_cast<std::size_t>(pragma.wait_count)};
  const std::lock_guard lock{mutex_};
  for (const unsigned long tag : tags) {
    if (pragma.condition != 0 && !by_tag_.contains({device, tag})) throw_unknown_tag(device, tag);
  }
  for (const unsigned long tag : tags) {
    if (const auto entry = by_tag_.extract({device, tag}))
      extracted.insert(extracted.end(), entry.mapped().begin(), entry.mapped().end());
  }
  return extracted;
}

bool SignalTable::is_complete(int device, unsigned long tag) {
  const std::lock_guard lock{mutex_};
  const auto found = by_tag_.find({device, tag});
  if (found == by_tag_.end()) throw_unknown_tag(device, tag);
  std::erase_if(found->second, [](const auto& offload) { return offload->has_succeeded(); });
  return std::ranges::all_of(found->second, &Offload::is_complete);
}

}  // namespace offramp::pragmas
