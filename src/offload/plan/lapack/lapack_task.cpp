#include "offload/plan/lapack/lapack_task.hpp"

#include "calls/encode.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/verify.hpp"
#include "offload/plan/relocation.hpp"

namespace offramp {
namespace {

/// With fewer, a second stream's latency exceeds the upload's time.
constexpr std::int64_t min_overlapped_columns = 64;

/// Returns the part of an input matrix that the result replaces, or an empty shape.
HostMatrix get_overwritten_input(const LapackCall& call, Argument array) {
  const ArrayAccess access = get_array_access(call, array);
  if (access.read.empty() || access.written.empty()) return get_host_matrix(call, array, {});
  Shape shape = access.get_extent();
  shape.part = access.written.part;
  return get_host_matrix(call, array, shape);
}

Region get_region(const Buffer& memory, const Matrix& matrix, Precision precision) {
  return {memory, matrix.start.offset,
          static_cast<std::uint64_t>(matrix.leading_dimension * get_element_bytes(precision))};
}

}  // namespace

TaskRequirements LapackTask::get_requirements() const {
  // A driver's right-hand sides are uploaded while its matrix is factorized.
  TaskRequirements requirements{
      .overlaps_transfers = call_.nrhs >= min_overlapped_columns && launches_.launches.size() > 1,
      .device_bytes = launches_.bytes,
      .resident_requests = input_.residency.list_requests()};
  for (const Argument array : {Argument::z, Argument::vt}) {
    requirements.untouched_output_bytes += count_untouched_bytes(
        get_host_matrix(call_, array, get_array_access(call_, array).written));
  }
  return requirements;
}

Event LapackTask::submit_task(std::size_t /*index*/, TaskResources& resources) {
  Stream& stream = resources.streams.compute;
  const Buffer& memory = *resources.memory;
  Stream& upload = resources.streams.upload;
  ones_.assign(std::max(launches_.identity ? call_.n : 0, launches_.checksum_count),
               encode_scalar(one, call_.routine.precision));
  write_ones(stream, memory, {launches_.checksums.start}, launches_.checksum_count);
  for (const Argument array : data_arrays) {
    if (array != Argument::b) stream.wait_on_device(upload_input(upload, resources, array));
  }
  upload_input(upload, resources, Argument::b);
  const Event uploaded = upload.record();
  if (launches_.identity) write_identity(stream, memory, *launches_.identity);
  Event done;
  for (const Command& launch : launches_.launches) {
    done = stream.submit(relocate_command(memory.at(0), launch));
    stream.wait_on_device(uploaded);
  }
  for (const BlasCall& check : launches_.checks)
    done = stream.submit(relocate_command(memory.at(0), check));
  if (memory.get_host_pointer() != nullptr) return done;

  vectors_.resize(launches_.vector_bytes);
  done = stream.download(vectors_.data(), 0, {memory}, {vectors_.size()});
  uploaded.wait();  // so that the upload has the host's bandwidth to itself
  if (!input_.check(context_.get_thread_pool()).is_unusual) back_up_inputs();
  for (const Argument array : {Argument::z, Argument::vt}) {
    if (call_.range == 'V') break;  // few of the columns may be written
    populate_pages(context_.get_thread_pool(),
                   get_host_matrix(call_, array, get_array_access(call_, array).written));
  }
  return done;
}

std::optional<int> LapackTask::commit_task(std::size_t /*index*/, TaskResources& resources) {
  ThreadPool& thread_pool = context_.get_thread_pool();
  const InputCheckResult& input_check = input_.check(thread_pool);
  std::byte* mapped = resources.memory->get_host_pointer();
  LapackCall computed = launches_.device_call;
  for (const Argument array : data_arrays) {
    Location& start = computed[array].start;
    if (start.buffer != 0 && (mapped != nullptr || !has_leading_dimension(array)))
      start = Location::from_pointer((mapped != nullptr ? mapped : vectors_.data()) + start.offset);
  }
  if (input_check.is_unusual || has_nonzero_info(computed) || !has_finite_checksums())
    return std::nullopt;
  std::optional<LapackResult> result = read_result(call_, computed);
  if (!result) return std::nullopt;

  if (mapped == nullptr) {
    download_matrices(resources.streams.compute, *resources.memory, *result);
  } else {
    context_.get_counters().bytes_from +=
        static_cast<std::uint64_t>(count_transfer_bytes(call_).download);
  }
  result->has_finite_matrices = mapped == nullptr && !launches_.checks.empty();
  if (launches_.is_composed) complete_composed_result(call_, *result);
  if (!verify_result(thread_pool, backup_, input_check, *result)) return std::nullopt;
  const HostMatrix factor = get_host_matrix(call_, Argument::a, {call_.get_row_count(), call_.n});
  if (const auto mirror =
          resources.resident.find_output(factor.get_span().data(), factor.get_pitch())) {
    const Matrix& source = launches_.device_call[Argument::a];
    resources.streams.compute
        .copy(*mirror, get_region(*resources.memory, source, factor.precision), factor.get_extent())
        .wait();
  }
  commit_result(thread_pool, *result, call_);
  return 0;
}

void LapackTask::restore_inputs() const noexcept {
  if (!has_overwritten_inputs_) return;
  for (const Argument array : matrix_arrays)
    copy_matrix(context_.get_thread_pool(), get_overwritten_input(backup_, array), call_[array]);
}

Event LapackTask::upload_input(Stream& stream, TaskResources& resources, Argument array) const {
  const Buffer& memory = *resources.memory;
  const auto [read, written, element_bytes] = get_array_access(call_, array);
  if (read.empty()) return {};
  const Matrix& target =
      array == Argument::a ? launches_.input_matrix : launches_.device_call[array];
  const std::byte* data = call_[array].start.get_pointer();
  if (is_integer_array(array)) {  // the low half of each, whatever their width
    return stream.upload({memory, target.start.offset, 4}, data, element_bytes,
                         {4, static_cast<std::uint64_t>(read.rows)});
  }
  const HostMatrix source = get_host_matrix(call_, array, read);
  return resources.upload(stream, get_region(memory, target, source.precision), data,
                          source.get_pitch(), source.get_extent(), source.get_triangle());
}

/// Writes the first `count` elements of the first row of `target`.
void LapackTask::write_ones(Stream& stream, const Buffer& memory, const Matrix& target,
                            std::int64_t count) {
  if (count == 0) return;
  const Precision precision = call_.routine.precision;
  stream.upload(get_region(memory, target, precision), ones_.data(), sizeof ones_.front(),
                HostMatrix{{}, {1, count}, precision}.get_extent());
}

void LapackTask::write_identity(Stream& stream, const Buffer& memory, const Matrix& target) {
  const Precision precision = call_.routine.precision;
  // With alpha = 0, trsm writes zeros and reads nothing.
  stream.submit(relocate_command(memory.at(0), BlasCall{.routine = {Family::trsm, precision},
                                                        .m = call_.n,
                                                        .n = call_.n,
                                                        .alpha = zero,
                                                        .a = launches_.input_matrix,
                                                        .c = target}));
  write_ones(stream, memory, {target.start, target.leading_dimension + 1}, call_.n);
}

void LapackTask::back_up_inputs() {
  std::uint64_t bytes = 0;
  for (const Argument array : matrix_arrays)
    bytes += get_overwritten_input(call_, array).get_extent().get_bytes();
  if (bytes == 0) return;
  backup_memory_ =
      context_.get_scratch_pool().acquire_block(bytes, get_requirements().untouched_output_bytes);
  for (Location next = backup_memory_->at(0); const Argument array : matrix_arrays) {
    const HostMatrix source = get_overwritten_input(call_, array);
    if (source.shape.empty()) continue;
    backup_[array] = {next, source.shape.rows};
    copy_matrix(context_.get_thread_pool(), source, backup_[array]);
    next = next.offset_by(source.get_extent().get_bytes());
  }
}

bool LapackTask::has_finite_checksums() const {
  if (vectors_.empty() || launches_.checks.empty()) return true;
  const Matrix checksums{Location::from_pointer(&vectors_[launches_.checksums.start.offset])};
  return is_all_finite(context_.get_thread_pool(),
                       {checksums, {launches_.checksum_count, 1}, call_.routine.precision});
}

bool LapackTask::has_nonzero_info(const LapackCall& computed) const {
  for (std::int64_t index = 0; const Command& launch : launches_.launches) {
    const std::int64_t info = get_integer(computed, Argument::info, index++);
    if (std::holds_alternative<LapackCall>(launch) && info != 0) return true;
  }
  return false;
}

void LapackTask::download_matrices(Stream& stream, const Buffer& memory, LapackResult& result) {
  has_overwritten_inputs_ = true;
  Event downloaded;
  for (const Argument array : matrix_arrays) {
    const HostMatrix target = get_host_matrix(call_, array, result.get_written_shape(array));
    if (target.shape.empty()) continue;
    downloaded = stream.download(target.matrix.start.get_pointer(), target.get_pitch(),
                                 get_region(memory, result.outputs[array], target.precision),
                                 target.get_extent(), target.get_triangle());
    result.outputs[array] = target.matrix;
  }
  downloaded.wait();
}

}  // namespace offramp
