#include "offload/plan/fft/fft_plan.hpp"

#include <algorithm>
#include <cfloat>

#include "base/host_memory.hpp"
#include "offload/plan/fft/packing.hpp"
#include "offload/plan/host_matrix.hpp"
#include "offload/plan_executor.hpp"

namespace offramp {
namespace {

/// A GPU gets a batch in chunks of about this size, so that transfers overlap with compute.
constexpr std::uint64_t overlapped_chunk_bytes = 64 * MiB;
constexpr std::uint64_t max_upload_bytes = 16 * MiB;

constexpr std::uint64_t align_bytes(std::uint64_t bytes) {
  return round_up<std::uint64_t>(bytes, 256);
}

/// A batch split into chunks, and the layout of a chunk on the device.
struct BatchLayout {
  std::int64_t transform_count = 1;  ///< in a chunk
  std::int64_t chunk_count = 1;
  std::int64_t slot_count = 1;  ///< chunks on the device at once
  std::uint64_t output_offset = 0;
  std::uint64_t slot_bytes = 0;
  std::uint64_t host_bytes = 0;  ///< for one chunk's input, and later its output
  std::uint64_t workspace_bytes = 0;

  std::uint64_t get_device_bytes() const { return (slot_count * slot_bytes) + workspace_bytes; }
};

std::optional<BatchLayout> split_batch(Context& context, const FftCall& call,
                                       std::uint64_t max_bytes) {
  const std::int64_t total = call.get_batch_count();
  const std::uint64_t input_bytes = call.shape.get_stored_bytes(true);
  const std::uint64_t output_bytes = call.shape.get_stored_bytes(false);
  const bool overlaps = !context.get_info().shares_host;
  const std::uint64_t preferred_bytes =
      std::min(max_bytes, overlaps ? overlapped_chunk_bytes : 2 * GiB);

  for (auto max_count = std::clamp<std::int64_t>(preferred_bytes / input_bytes, 1, total);;
       max_count /= 2) {
    const std::int64_t count = divide_up(total, divide_up(total, max_count));
    BatchLayout layout{count, divide_up(total, count)};
    layout.output_offset = call.shape.is_real() ? align_bytes(count * input_bytes) : 0;
    layout.slot_bytes = layout.output_offset + align_bytes(count * output_bytes);
    layout.host_bytes = align_bytes(count * std::max(input_bytes, output_bytes));
    for (const std::int64_t launch_count : {count, ((total - 1) % count) + 1}) {
      const auto workspace_bytes =
          context.get_device().prepare(FftCommand{call.shape, launch_count});
      if (!workspace_bytes) return std::nullopt;
      layout.workspace_bytes = std::max(layout.workspace_bytes, *workspace_bytes);
    }
    layout.slot_count = overlaps ? std::min<std::int64_t>(layout.chunk_count, 3) : 1;
    while (layout.slot_count > 1 && max_count == 1 && layout.get_device_bytes() > max_bytes)
      --layout.slot_count;
    if (layout.get_device_bytes() <= max_bytes || max_count == 1) return layout;
  }
}

/// All chunks are one task, because an in-place transform cannot be resumed by the host.
class FftTask final : public TaskList {
 public:
  FftTask(const FftCall& call, const BatchLayout& layout, const Residency& residency)
      : call_{call}, layout_{layout}, residency_{residency} {}

  TaskRequirements get_requirements() const override {
    const auto [before, after] = output_.get_byte_span();
    return {.overlaps_transfers = layout_.chunk_count > 1,
            .device_bytes = layout_.get_device_bytes(),
            .result_buffer_bytes = layout_.chunk_count * layout_.host_bytes,
            .always_needs_result_buffer = layout_.chunk_count > 1,
            .untouched_output_bytes =
                count_untouched_bytes(call_.output.get_pointer() - before, before + after),
            .resident_requests = residency_.list_requests()};
  }

  Event submit_task(std::size_t /*index*/, TaskResources& resources) override {
    const Buffer& memory = *resources.memory;
    for (std::int64_t chunk = 0; chunk < layout_.chunk_count; ++chunk) {
      if (chunk >= layout_.slot_count)
        resources.streams.upload.wait_for(downloads_[chunk - layout_.slot_count]);
      upload_chunk(resources, chunk);
      const ResultRegion result = get_region(chunk, false);
      const Event done = resources.streams.compute.submit(FftCommand{
          call_.shape, count_transforms(chunk), memory.at(get_region(chunk, true).device_offset),
          memory.at(result.device_offset), memory.at(layout_.slot_count * layout_.slot_bytes)});
      downloads_.push_back(resources.download_result(result, done));
    }
    return downloads_.front();
  }

  std::optional<int> commit_task(std::size_t /*index*/, TaskResources& resources) override {
    ThreadPool& thread_pool = resources.context.get_thread_pool();
    // How Inf and NaN spread, and which flags they raise, depends on the algorithm.
    for (std::int64_t chunk = 0; chunk < layout_.chunk_count; ++chunk) {
      downloads_[chunk].wait();
      const HostMatrix result{
          {Location::from_pointer(resources.get_host_pointer(get_region(chunk, false)))},
          {count_elements(chunk, false), 1},
          call_.shape.get_precision(false)};
      if (!is_all_finite(thread_pool, result)) return std::nullopt;
      const bool is_narrowed = call_.shape.is_double && call_.output_format &&
                               call_.output_format->component_bytes < sizeof(double);
      if (is_narrowed && compute_statistics(thread_pool, result).max_magnitude > FLT_MAX)
        return std::nullopt;
    }
    write_output(resources);
    return 0;
  }

 private:
  std::int64_t count_transforms(std::int64_t chunk) const {
    return std::min(layout_.transform_count,
                    call_.get_batch_count() - (chunk * layout_.transform_count));
  }

  std::int64_t count_elements(std::int64_t chunk, bool of_input) const {
    return count_transforms(chunk) * call_.shape.get_stored_bytes(of_input) /
           get_element_bytes(call_.shape.get_precision(of_input));
  }

  ResultRegion get_region(std::int64_t chunk, bool of_input) const {
    return {
        (chunk % layout_.slot_count * layout_.slot_bytes) + (of_input ? 0 : layout_.output_offset),
        chunk * layout_.host_bytes,
        {static_cast<std::uint64_t>(count_transforms(chunk) *
                                    call_.shape.get_stored_bytes(of_input))}};
  }

  // Each part crosses the link while the next is gathered.
  void upload_chunk(TaskResources& resources, std::int64_t chunk) const {
    ThreadPool& thread_pool = resources.context.get_thread_pool();
    const ResultRegion region = get_region(chunk, true);
    const bool needs_symmetry = call_.shape.kind == FftKind::complex_to_real;
    const std::byte* source =
        call_.input.get_pointer() + (chunk * get_region(0, true).extent.line_bytes);
    const bool is_verbatim = input_.get_dense_matrix().get_extent().get_bytes() > 0;
    if (const auto mirror = is_verbatim ? resources.resident.find_input(resources.streams.upload,
                                                                        source, 0, region.extent)
                                        : std::nullopt) {
      resources.streams.compute.wait_on_device(resources.streams.upload.copy(
          {*resources.memory, region.device_offset}, *mirror, region.extent));
      return;
    }
    const std::int64_t count = count_elements(chunk, true);
    const std::int64_t element_bytes = input_.get_element_bytes();
    const std::int64_t max_count =
        needs_symmetry ? count : static_cast<std::int64_t>(max_upload_bytes) / element_bytes;
    for (std::int64_t first = 0; first < count; first += max_count) {
      const std::int64_t part_count = std::min(max_count, count - first);
      const std::uint64_t offset = first * element_bytes;
      std::byte* dense = resources.get_host_pointer(region) + offset;
      input_.copy_elements(thread_pool, (chunk * count_elements(0, true)) + first, part_count,
                           dense);
      if (needs_symmetry) make_hermitian(thread_pool, call_.shape, count_transforms(chunk), dense);
      if (!resources.result_buffer) {
        resources.context.get_counters().bytes_to += part_count * element_bytes;
        continue;
      }
      resources.streams.compute.wait_on_device(
          resources.streams.upload.submit(Copy::make_contiguous(
              Direction::upload, resources.result_buffer->at(region.buffer_offset + offset),
              resources.memory->at(region.device_offset + offset), part_count * element_bytes)));
    }
  }

  void write_output(const TaskResources& resources) const noexcept {
    for (std::int64_t chunk = 0; chunk < layout_.chunk_count; ++chunk) {
      output_.copy_elements(resources.context.get_thread_pool(), chunk * count_elements(0, false),
                            count_elements(chunk, false),
                            resources.get_host_pointer(get_region(chunk, false)));
    }
  }

  const FftCall& call_;
  BatchLayout layout_;
  const Residency& residency_;
  StridedArray input_{call_, true};
  StridedArray output_{call_, false};
  std::vector<Event> downloads_;
};

/// Where the pitch of a dimension maps all its elements to one cache set, FFTW's estimated plans
/// take up to four times as long. numpy and scipy copy such lines first, and lose nothing.
double estimate_aliasing_factor(const FftShape& shape) {
  constexpr std::int64_t cache_way_bytes = 4096;
  const std::int64_t outer_pitch =
      shape.get_stored_bytes(shape.kind == FftKind::complex_to_real) / shape.sizes[0];
  return shape.rank > 1 && outer_pitch % cache_way_bytes == 0 ? 4 : 1;
}

class FftBatchPlan final : public ExecutionPlan {
 public:
  FftBatchPlan(const FftCall& call, Residency residency)
      : call_{call}, residency_{std::move(residency)} {}

  std::vector<Workload> list_workloads(const CostModel& model) const override {
    FftCall device_call = call_;
    device_call.flags = fftw_estimate_flag;
    const bool replaces_other_library =
        model.devices.front().info.shares_host && call_.relative_host_time;
    device_call.relative_host_time =
        replaces_other_library ? estimate_aliasing_factor(call_.shape) : 1;
    const auto [upload, download] = count_transfer_bytes(call_);
    const auto chunk_count = static_cast<double>(call_.get_batch_count());
    Workload load{.device_work = list_work(device_call),
                  .transfers = {upload, download},
                  .host_bytes = (download * StridedArray{call_, false}.estimate_copy_factor()) +
                                (upload * (StridedArray{call_, true}.estimate_copy_factor() - 1)),
                  .round_trip_count = 1,
                  .task_count = std::clamp(upload / overlapped_chunk_bytes, 1.0, chunk_count),
                  .buffer_bytes = std::max(upload, download)};
    if (!model.devices.front().info.shares_host) residency_.apply_savings(model, load);
    return {load};
  }

  bool run(PlanExecutor& executor) override {
    Context& context = executor.get_first_context();
    // The host must hold the whole result anyway, so only --memory makes a CPU worker's chunks
    // small.
    const Pool& pool = context.get_device_pool();
    std::uint64_t max_bytes =
        context.get_info().shares_host ? pool.get_max_block_bytes() : pool.get_working_limit();
    for (;; executor.result.faults.clear()) {
      const std::optional<BatchLayout> layout = split_batch(context, call_, max_bytes);
      if (!layout) return executor.skip_call(SkipReason::unsupported);
      if (layout->get_device_bytes() > pool.get_max_block_bytes())
        return executor.skip_call(SkipReason::no_memory);
      FftTask task{call_, *layout, residency_};
      if (executor.run_single_task(task)) return true;
      if (!executor.result.is_out_of_memory() || layout->transform_count == 1) return false;
      max_bytes = layout->get_device_bytes() / 2;
    }
  }

 private:
  FftCall call_;
  Residency residency_;
};

}  // namespace

std::unique_ptr<ExecutionPlan> build_fft_plan(const FftCall& call, const Residency& residency) {
  return std::make_unique<FftBatchPlan>(call, residency);
}

}  // namespace offramp
