#include "device/command.hpp"

#include <cstring>
#include <limits>
#include <utility>

#include "calls/validator.hpp"

namespace offramp {
namespace {

constexpr std::int64_t max_size = std::numeric_limits<std::int32_t>::max();
constexpr Validator validator = throwing_validator;

/// Calls `visit(matrix, shape, element_bytes)` for each array that a launch reads or writes.
template <class Visitor>
void for_each_array(const Command& command, const Visitor& visit) {
  std::visit(
      Overloaded{
          [](const Copy&) {},
          [&](const BlasCall& call) {
            for (const Operand operand : all_operands) {
              visit(call.get_matrix(operand), get_shape(call, operand), call.get_element_bytes());
            }
          },
          [&](const LapackCall& call) {
            for (const Argument array : data_arrays) {
              const ArrayAccess access = get_array_access(call, array);
              const std::int64_t rows = access.get_extent().rows;
              visit(Matrix{call[array].start,
                           has_leading_dimension(array) ? call[array].leading_dimension : rows},
                    access.get_extent(), access.element_bytes);
            }
          },
          [&](const FftCommand& transform) {
            for (const bool is_input : {true, false}) {
              const std::int64_t element_bytes =
                  get_element_bytes(transform.shape.get_precision(is_input));
              const std::int64_t element_count =
                  transform.shape.get_stored_bytes(is_input) / element_bytes;
              visit(Matrix{is_input ? transform.input : transform.output, element_count},
                    Shape{element_count, transform.count}, element_bytes);
            }
          }},
      command);
}

/// A bool from another process may hold any byte, and reading one above 1 is undefined behavior.
void check_bool(std::string_view name, const bool& flag) {
  unsigned char byte = 0;
  std::memcpy(&byte, &flag, 1);
  validator.check_range(name, byte, 0, 1);
}

void require_valid(const Copy& copy) {
  validator.check_range("direction", std::to_underlying(copy.direction), 0,
                        std::to_underlying(Direction::device_to_device));
  validator.check(copy.line_count > 0, "line_count", copy.line_count, "at least 1");
  validator.check(copy.line_bytes > 0, "line_bytes", copy.line_bytes, "at least 1");
}

void require_valid(const FftCommand& transform) {
  const FftShape& shape = transform.shape;
  check_bool("is_double", shape.is_double);
  validator.check_range("kind", std::to_underlying(shape.kind), 0,
                        std::to_underlying(FftKind::complex_to_real));
  validator.check_range("rank", static_cast<std::int64_t>(shape.rank), 1, max_fft_rank);
  validator.check_min("count", transform.count, 1);
  std::int64_t point_count = 1;
  for (const std::int64_t size : std::span{shape.sizes}.first(shape.rank)) {
    validator.check_range("size", size, 2, max_size);
    point_count *= size;
    validator.check_range("product(sizes)", point_count, 2, max_size);
  }
}

}  // namespace

double count_work(const Command& command) {
  return std::visit(
      Overloaded{
          [](const Copy& copy) { return static_cast<double>(copy.line_bytes * copy.line_count); },
          [](const FftCommand& transform) { return count_flops(transform.shape, transform.count); },
          [](const auto& call) { return count_flops(call); }},
      command);
}

void for_each_location(Command& command, const std::function<void(Location&)>& visit) {
  const auto visit_all = [&](auto&... locations) {
    ((locations.buffer != 0 ? visit(locations) : void(locations = {})), ...);
  };
  std::visit(
      Overloaded{[&](Copy& copy) { visit_all(copy.host, copy.device); },
                 [&](BlasCall& call) {
                   visit_all(call.a.start, call.b.start, call.c.start, call.workspace);
                 },
                 [&](LapackCall& call) {
                   for (Matrix& array : call.arrays) visit_all(array.start);
                 },
                 [&](FftCommand& call) { visit_all(call.input, call.output, call.workspace); }},
      command);
}

void check_bounds(const Location& start, std::uint64_t pitch, std::uint64_t line_bytes,
                  std::uint64_t line_count) {
  if (line_count == 0 || line_bytes == 0) return;
  const __uint128_t end = (__uint128_t{pitch} * (line_count - 1)) + line_bytes + start.offset;
  if (start.buffer == 0 || pitch < line_bytes || end > start.buffer_bytes) {
    fail(ErrorCode::bad_argument,
         "line_count={}, line_bytes={}, pitch={}, offset={} do not fit a buffer of {} bytes",
         line_count, line_bytes, pitch, start.offset, start.buffer_bytes);
  }
}

void check_arguments(const Command& command) {
  validator.check_range("command.index()", static_cast<std::int64_t>(command.index()), 0,
                        std::variant_size_v<Command> - 1);
  const auto* call = std::get_if<LapackCall>(&command);
  if (call != nullptr) {
    check_bool("is_ilp64", call->is_ilp64);
    check_bool("allows_any_algorithm", call->allows_any_algorithm);
    validator.check(!call->is_ilp64, "is_ilp64", true, "32-bit integers on a device");
  }
  std::visit([](const auto& alternative) { require_valid(alternative); }, command);
  if (call != nullptr && is_trivial(*call)) {
    fail(ErrorCode::bad_argument,
         "a device cannot run an empty LAPACK call: m={}, n={}, k={}, nrhs={}",
         call->get_row_count(), call->n, call->k, call->nrhs);
  }
  for_each_array(command, [](const Matrix& matrix, const Shape& shape, std::int64_t) {
    validator.check(matrix.leading_dimension <= max_size, "leading_dimension",
                    matrix.leading_dimension, "at most {}", max_size);
    validator.check(shape.columns <= max_size, "columns", shape.columns, "at most {}", max_size);
  });
}

void check_command(const Command& command) {
  check_arguments(command);
  if (const auto* copy = std::get_if<Copy>(&command)) {
    check_bounds(copy->host, copy->host_pitch, copy->line_bytes, copy->line_count);
    check_bounds(copy->device, copy->device_pitch, copy->line_bytes, copy->line_count);
  }
  if (const auto* call = std::get_if<BlasCall>(&command)) {
    validator.check(call->workspace.offset == 0, "workspace.offset", call->workspace.offset, "0");
    check_bounds(call->workspace, call->workspace_bytes, call->workspace_bytes, 1);
  }
  for_each_array(command, [](const Matrix& matrix, const Shape& shape, std::int64_t element_bytes) {
    if (shape.empty()) return;
    validator.check(matrix.start.offset % element_bytes == 0, "offset", matrix.start.offset,
                    "a multiple of the element size {}", element_bytes);
    check_bounds(matrix.start, matrix.leading_dimension * element_bytes, shape.rows * element_bytes,
                 shape.columns);
  });
}

}  // namespace offramp
