#include "runtime/context.hpp"

#include <algorithm>

namespace offramp {
namespace {

std::uint64_t get_staging_ring_bytes(ContextLimits limits) {
  return std::min(96 * MiB, limits.host_bytes / 4);
}

}  // namespace

std::uint64_t get_working_memory_limit(bool shares_host, std::uint64_t total_bytes,
                                       ContextLimits limits) {
  // A GPU's libraries need some of its memory too.
  return std::min(shares_host ? limits.host_bytes : total_bytes / 8 * 7, limits.job_limit);
}

std::uint64_t get_result_buffer_limit(ContextLimits limits) {
  return limits.host_bytes - get_staging_ring_bytes(limits);
}

Context::Context(std::unique_ptr<Device> device, ContextLimits limits, ProcessResources& resources,
                 DeviceCounters& counters)
    : device_{std::move(device)},
      info_{device_->get_info()},
      thread_pool_{resources.thread_pool},
      write_tracker_{resources.write_tracker},
      counters_{counters},
      trace_{counters.device_code != 0 ? resources.trace : nullptr},
      device_budget_{resources.memory_usage,
                     *device_,
                     MemorySpace::device,
                     {limits.job_id, limits.job_limit},
                     &counters.peak_bytes},
      pinned_budget_{resources.memory_usage, *device_, MemorySpace::host},
      ring_budget_{resources.memory_usage, *device_, MemorySpace::host},
      scratch_budget_{resources.memory_usage, *device_, MemorySpace::pageable},
      // Pinning takes half a second per GiB, and a rank needs only its share of the link.
      ring_{ring_budget_, std::min(get_staging_ring_bytes(limits),
                                   std::max(24 * MiB, 384 * MiB / limits.rank_count))},
      device_pool_{device_budget_, get_working_memory_limit(info_.shares_host,
                                                            device_->query_memory().total, limits)},
      pinned_pool_{pinned_budget_, get_result_buffer_limit(limits)},
      scratch_pool_{scratch_budget_, unlimited} {
  if (counters.device_code == 0) return;
  const std::uint64_t budget =
      device_pool_.read_state().safe_bytes + device_budget_.get_job_held_bytes();
  counters.budget_bytes = std::max<std::uint64_t>(counters.budget_bytes, budget);
}

std::optional<std::uint64_t> Context::query_workspace_bytes(LapackCall call) {
  constexpr std::size_t max_entry_count = 64;
  for (Matrix& array : call.arrays) array.start = {};
  std::unique_lock lock{workspace_mutex_};
  for (const auto& [cached_call, bytes] : workspace_cache_) {
    if (cached_call == call) return bytes;
  }
  lock.unlock();
  const std::optional<std::uint64_t> bytes = device_->prepare(call);
  lock.lock();
  workspace_cache_.emplace_front(call, bytes);
  if (workspace_cache_.size() > max_entry_count) workspace_cache_.pop_back();
  return bytes;
}

std::array<std::shared_ptr<void>, 2> Context::suspend_freeing() {
  if (info_.shares_host) return {};
  return {device_pool_.suspend_freeing(), pinned_pool_.suspend_freeing()};
}

std::shared_ptr<Queue> Context::create_queue() {
  return {device_->create_queue().release(), [device = device_](Queue* queue) mutable {
            delete queue;
            device.reset();
          }};
}

}  // namespace offramp
