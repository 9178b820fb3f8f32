#include "offload/plan/lapack/call_contents.hpp"

#include <bit>

#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/result.hpp"

namespace offramp {
namespace {

/// Integers are treated as floating-point values of the same width.
HostMatrix view_array(const LapackCall& call, Argument array, Shape shape) {
  HostMatrix view = get_host_matrix(call, array, shape);
  if (is_integer_array(array)) view.precision = call.is_ilp64 ? Precision::d : Precision::s;
  if (!has_leading_dimension(array)) view.matrix.leading_dimension = shape.rows;
  return view;
}

HostMatrix view_output(const LapackCall& call, Argument array) {
  const LapackResult result{.outputs = call,
                            .found_count = call.has(Argument::found)
                                               ? get_integer(call, Argument::found, 0)
                                               : call.get_min_dimension()};
  return view_array(call, array, result.get_written_shape(array));
}

void add_to_hash(Hash& hash, const HostMatrix& matrix) {
  const Extent extent = matrix.get_extent();
  for (std::uint64_t column = 0; column < extent.line_count; ++column) {
    const CopyChunk stored = matrix.get_triangle().trim({column, 0, {extent.line_bytes}});
    const Hash next =
        hash_bytes({matrix.matrix.start.get_pointer() + stored.get_offset(matrix.get_pitch()),
                    stored.extent.line_bytes});
    const std::array pair{hash, next};
    hash = hash_bytes(std::as_bytes(std::span{pair}));
  }
}

std::uint64_t count_packed_bytes(const LapackCall& call, Argument array) {
  const HostMatrix output = view_array(call, array, get_array_access(call, array).written);
  return round_up<std::uint64_t>(output.get_extent().get_bytes(), 64);
}

}  // namespace

Hash hash_inputs(const LapackCall& call) {
  const auto get_bits = [](double value) { return std::bit_cast<std::int64_t>(value); };
  // clang-format off
  const std::array<std::int64_t, 17> options{
      static_cast<std::int64_t>(call.routine.get_index()), call.is_ilp64 ? 1 : 0,
      call.jobz, call.jobu, call.jobvt, call.range, call.uplo, call.balanc, call.sense,
      call.itype, call.m, call.n, get_bits(call.abstol),
      call.range == 'I' ? call.il : 0, call.range == 'I' ? call.iu : 0,
      call.range == 'V' ? get_bits(call.vl) : 0, call.range == 'V' ? get_bits(call.vu) : 0};
  // clang-format on
  Hash hash = hash_bytes(std::as_bytes(std::span{options}));
  for (const Argument array : matrix_arrays)
    add_to_hash(hash, view_array(call, array, get_array_access(call, array).read));
  return hash;
}

Hash hash_outputs(const LapackCall& call) {
  Hash hash{};
  for (const Argument array : data_arrays) add_to_hash(hash, view_output(call, array));
  return hash;
}

std::uint64_t count_packed_output_bytes(const LapackCall& call) {
  std::uint64_t bytes = 0;
  for (const Argument array : data_arrays) bytes += count_packed_bytes(call, array);
  return bytes;
}

LapackCall pack_outputs(const LapackCall& call, std::byte* start) {
  LapackCall packed = call;
  for (const Argument array : data_arrays) {
    packed[array] = {Location::from_pointer(start), get_array_access(call, array).written.rows};
    start += count_packed_bytes(call, array);
  }
  return packed;
}

void copy_outputs(ThreadPool& thread_pool, const LapackCall& source,
                  const LapackCall& target) noexcept {
  for (const Argument array : data_arrays) {
    const HostMatrix output = view_output(source, array);
    if (!output.shape.empty())
      copy_matrix(thread_pool, output, view_array(target, array, output.shape).matrix);
  }
}

}  // namespace offramp
