// The streams and the memory that one list of tasks uses on one device.
#pragma once

#include "offload/device_context.hpp"

namespace offramp {

struct TaskRequirements {
  std::size_t task_count = 1;
  std::size_t window = 1;  ///< the most tasks in flight
  bool overlaps_transfers = false;
  std::uint64_t device_bytes = 0;
  std::uint64_t result_buffer_bytes = 0;     ///< unused if the host can address device memory,
  bool always_needs_result_buffer = false;   ///< unless this is set
  std::uint64_t untouched_output_bytes = 0;  ///< that the results will add to the caller's memory
};

/// Where a result is computed, and where it goes in the result buffer.
struct ResultRegion {
  std::uint64_t device_offset = 0;
  std::uint64_t buffer_offset = 0;
  Extent extent;
  std::uint64_t pitch = extent.line_bytes;  ///< on both sides
};

class TaskResources {
 public:
  /// Throws `out_of_memory`. `stream_set` is drained before the memory is released.
  TaskResources(Context& device_context, StreamSet& stream_set,
                const TaskRequirements& requirements)
      : context{device_context},
        streams{stream_set.get_streams(requirements.overlaps_transfers)},
        memory{context.get_device_pool().acquire_block(requirements.device_bytes,
                                                       requirements.untouched_output_bytes)},
        stream_set_{stream_set} {
    if (requirements.result_buffer_bytes > 0 &&
        (memory->get_host_pointer() == nullptr || requirements.always_needs_result_buffer)) {
      result_buffer = context.get_pinned_pool().acquire_block(requirements.result_buffer_bytes,
                                                              requirements.untouched_output_bytes);
    }
  }
  TaskResources(const TaskResources&) = delete;
  TaskResources& operator=(const TaskResources&) = delete;
  ~TaskResources() { stream_set_.drain(); }

  /// Returns the event after which `get_host_pointer(region)` holds what `computed` has written.
  Event download_result(const ResultRegion& region, const Event& computed) const {
    if (!result_buffer) {
      context.get_counters().bytes_from += region.extent.get_bytes();
      return computed;
    }
    streams.download.wait_on_device(computed);
    return streams.download.submit(Copy{Direction::download,
                                        result_buffer->at(region.buffer_offset), region.pitch,
                                        memory->at(region.device_offset), region.pitch,
                                        region.extent.line_bytes, region.extent.line_count});
  }

  std::byte* get_host_pointer(const ResultRegion& region) const {
    return result_buffer ? result_buffer->get_host_pointer() + region.buffer_offset
                         : memory->get_host_pointer() + region.device_offset;
  }

  Context& context;
  StreamSet::Streams streams;
  Pool::Block memory;
  Pool::Block result_buffer;  ///< may be null

 private:
  StreamSet& stream_set_;
};

}  // namespace offramp
