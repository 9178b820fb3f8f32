#include "offload/plan/operand_history.hpp"

#include <sys/mman.h>

#include <cstring>
#include <ranges>

#include "offload/plan/fft/packing.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/dense.hpp"

namespace offramp {
namespace {

/// Below the first, an upload takes no longer than the latency of its proof. Below the second, a
/// hash takes no longer than protecting pages.
constexpr std::uint64_t min_resident_bytes = 512 * KiB;
constexpr std::uint64_t min_tracked_bytes = 8 * MiB;

/// How many changes of an operand, or unused results, in a row end their caching.
constexpr int max_change_count = 4;
constexpr int max_unused_output_count = 2;

std::vector<HostMatrix> list_inputs(const MathCall& call) {
  if (const auto* blas = std::get_if<BlasCall>(&call)) {
    if (blas->routine.is_level2()) return {get_host_matrix(*blas, Operand::a)};
    return {get_host_matrix(*blas, Operand::a), get_host_matrix(*blas, Operand::b)};
  }
  if (const auto* lapack = std::get_if<LapackCall>(&call)) {
    const auto get_input = [&](Argument array) {
      return get_host_matrix(*lapack, array, get_array_access(*lapack, array).read);
    };
    return {get_input(Argument::a), get_input(Argument::b)};
  }
  const auto& fft = std::get<FftCall>(call);
  if (fft.shape.kind == FftKind::complex_to_real) return {};  // the host edits a copy of it
  return {StridedArray{fft, true}.get_dense_matrix()};
}

/// Returns a BLAS call's result, or a factorization that later calls will apply.
HostMatrix get_main_output(const MathCall& call) {
  if (const auto* blas = std::get_if<BlasCall>(&call))
    return blas->routine.is_level3() ? get_host_matrix(*blas, Operand::c) : HostMatrix{};
  const auto* lapack = std::get_if<LapackCall>(&call);
  if (lapack == nullptr || lapack->is_spectral() || lapack->has(Argument::nrhs) ||
      lapack->get_factor_use() != FactorUse::factorize)
    return {};
  return get_host_matrix(*lapack, Argument::a, get_array_access(*lapack, Argument::a).written);
}

std::uint64_t read_sample(std::uint64_t address) {
  std::uint64_t value = 0;
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

}  // namespace

bool is_cacheable(const HostMatrix& matrix) {
  const std::uint64_t bytes = matrix.get_extent().get_bytes();
  return bytes >= min_resident_bytes && matrix.get_span().size() <= 4 * bytes;
}

std::vector<ResidentRequest> Residency::list_requests() const {
  auto requests =
      inputs | std::views::transform(&RecurringOperand::request) | std::ranges::to<std::vector>();
  if (!output.empty()) requests.push_back({output, ResidentRequest::Use::output});
  return requests;
}

void Residency::apply_savings(const CostModel& model, Workload& load) const {
  for (const auto& [request, unchanged_share, repeat_count, has_wide_padding] : inputs) {
    if (unchanged_share == 0 || 2 * request.range.size() > model.devices.front().device_bytes)
      continue;
    const double bytes = std::min(load.transfers.upload,
                                  unchanged_share * static_cast<double>(request.range.size()));
    load.transfers.upload -= bytes * (1 - (1 / repeat_count));
    // A hash only reads, and so takes half as long as a copy. A scan reads the page tables.
    load.host_bytes += bytes * (request.should_track ? 0.01 : 0.5);
    ++load.round_trip_count;
  }
}

Residency OperandHistory::observe_inputs(const MathCall& call) {
  Residency residency;
  for (const HostMatrix& operand : list_inputs(call)) {
    if (!is_cacheable(operand)) continue;
    // As in A^T A, which is not a recurrence.
    if (!residency.inputs.empty() && residency.inputs[0].request.range.contains(operand.get_span()))
      continue;
    const RecurringOperand input = observe_input(operand);
    if (input.request.use != ResidentRequest::Use::reuse || !input.request.is_rewritten)
      residency.inputs.push_back(input);
  }

  const HostMatrix output = get_main_output(call);
  const bool is_whole = output.shape.part == Part::full &&
                        output.get_span().size() == output.get_extent().get_bytes();
  // A factorization's task has read all inputs before it copies its result.
  const bool is_factor = std::holds_alternative<LapackCall>(call);
  const bool overlaps_input = std::ranges::any_of(residency.inputs, [&](const auto& input) {
    return input.request.range.overlaps(output.get_span());
  });
  if (is_cacheable(output) && is_whole && unused_output_count_ < max_unused_output_count &&
      (is_factor || !overlaps_input))
    residency.output = output.get_span();
  return residency;
}

void OperandHistory::check_memory(Residency& residency, WriteTracker& tracker) {
  std::erase_if(residency.inputs, [](const RecurringOperand& input) {
    const std::uint64_t start = input.request.range.begin / page_bytes * page_bytes;
    return input.has_wide_padding &&
           ::madvise(reinterpret_cast<void*>(start), input.request.range.end - start,
                     MADV_POPULATE_READ) != 0;
  });
  for (RecurringOperand& input : residency.inputs) {
    ResidentRequest& request = input.request;
    if (!request.should_track) continue;
    Entry& entry = *std::ranges::find(entries_, request.range, &Entry::range);
    if (!entry.can_track) entry.can_track = tracker.can_track(request.range);
    request.should_track = *entry.can_track;
  }
}

void OperandHistory::observe_output(const MathCall& call, const Residency& residency) {
  const HostMatrix output = get_main_output(call);
  if (!is_cacheable(output)) return;
  Entry& entry = record_entry(output);
  entry.is_output = true;
  entry.repeat_count = residency.output.empty() ? 0 : HUGE_VAL;  // there is no upload to amortize
  ++unused_output_count_;
}

RecurringOperand OperandHistory::observe_input(const HostMatrix& operand) {
  const ByteRange range = operand.get_span();
  const std::uint64_t line_bytes = operand.get_extent().line_bytes;
  RecurringOperand result{.request{range},
                          .has_wide_padding = operand.get_pitch() >= line_bytes + page_bytes};
  int credit = 0;
  for (Entry& earlier : entries_) {
    if (!earlier.range.overlaps(range)) continue;
    int compared_count = 0;
    int changed_count = 0;
    bool has_nonzero = false;  // zeros are no evidence, as most of a sparse matrix never changes
    for (const auto& [address, value] : earlier.samples) {
      if (!range.contains({address, address + sizeof value}) ||
          ((address - range.begin) % operand.get_pitch()) + sizeof value > line_bytes)
        continue;
      ++compared_count;
      changed_count += read_sample(address) != value ? 1 : 0;
      has_nonzero |= value != 0;
    }
    if (compared_count < 4) continue;
    credit = std::max(credit, earlier.credit - 1);
    if (earlier.range == range)
      result.request.is_rewritten = 4 * changed_count > 3 * compared_count;
    const double share = static_cast<double>(earlier.range.intersect(range).size()) /
                         static_cast<double>(range.size());
    if (changed_count > 0 || !has_nonzero || share < std::max(0.25, result.unchanged_share))
      continue;
    result.unchanged_share = share;
    result.repeat_count = std::max(result.repeat_count, earlier.repeat_count + 1);
    if (earlier.is_output) unused_output_count_ = 0;
  }

  if (result.unchanged_share > 0) {
    credit = max_change_count;
    result.request.is_rewritten = false;
    result.request.should_track = range.size() >= min_tracked_bytes;
  }
  if (credit > 0) result.request.use = ResidentRequest::Use::cache;
  Entry& entry = record_entry(operand);
  entry.repeat_count = result.repeat_count;
  entry.credit = credit;
  return result;
}

// A third of the samples are on the diagonal, which a shift changes alone.
OperandHistory::Entry& OperandHistory::record_entry(const HostMatrix& operand) {
  const ByteRange range = operand.get_span();
  Entry* entry = std::ranges::find(entries_, range, &Entry::range);
  if (entry == entries_.end()) {
    entry = std::ranges::min_element(entries_, {}, &Entry::last_use);
    *entry = {range};
  }
  entry->last_use = ++use_count_;
  entry->is_output = false;
  const auto [rows, columns, part] = operand.shape;
  for (std::int64_t index = 0; Sample& sample : entry->samples) {
    auto column = columns * index / std::ssize(entry->samples);
    auto row = static_cast<std::int64_t>(mix_hash(++index) % rows);
    if (index % 3 == 0 && columns > 1) row = column % rows;
    if (part != Part::full && (part == Part::lower) == (row < column) && row < columns &&
        column < rows)
      std::swap(row, column);
    row = std::max<std::int64_t>(0, std::min(row, rows - 2));  // a sample spans two floats
    sample.address =
        std::min(operand.matrix.get_block(row, column, operand.precision).start.get_address(),
                 range.end - sizeof sample.value);
    sample.value = read_sample(sample.address);
  }
  return *entry;
}

}  // namespace offramp
