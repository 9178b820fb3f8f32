#include "frontends/intercept/engine/scalapack/redistribution.hpp"

#include <cstring>

#include "base/units.hpp"

namespace offramp {
namespace {

/// p?gemr2d allocates buffers for all that it moves, and exits the process if that fails.
constexpr std::int64_t max_panel_bytes = 16 * MiB;

/// The nine integers of a descriptor of type 1.
using Descriptor = std::array<std::int32_t, 9>;

Descriptor make_descriptor(const DistributedMatrix& matrix, std::int32_t context) {
  const auto& [rows, columns, local_data, leading_dimension] = matrix;
  // Unlike the other routines, p?gemr2d checks the leading dimension of a rank without columns.
  const std::array<std::int64_t, 9> values{
      1,
      context,
      rows.extent,
      columns.extent,
      rows.block_size,
      columns.block_size,
      rows.source,
      columns.source,
      std::max(leading_dimension, rows.count_local(rows.extent))};
  Descriptor descriptor{};
  std::ranges::copy(values, descriptor.begin());
  return descriptor;
}

/// p?gemr2d's arguments for one side.
struct Gemr2dOperand {
  Gemr2dOperand(const DistributedMatrix& matrix, std::int32_t context)
      : data{matrix.local_data},
        row(matrix.rows.offset + 1),
        column(matrix.columns.offset + 1),
        descriptor{make_descriptor(matrix, context)} {}

  std::byte* data;
  std::int32_t row;
  std::int32_t column;
  Descriptor descriptor;
};

}  // namespace

void copy_local_blocks(const Redistribution& redistribution) {
  const auto& [direction, distributed, assembled, shape, precision] = redistribution;
  const auto& [rows, columns, local_data, leading_dimension] = distributed;
  const bool is_gather = direction == CopyDirection::gather;
  const auto is_copy = [](const CyclicAxis& axis) {
    return axis.is_replicated() && axis.process > 0;
  };
  if (is_gather && (is_copy(rows) || is_copy(columns))) return;
  const Matrix local{Location::from_pointer(local_data), leading_dimension};
  const auto copy_column = [&](std::int64_t column, std::int64_t local_column) {
    const std::int64_t begin = shape.part == Part::lower ? column : 0;
    const std::int64_t end = shape.part == Part::upper ? column + 1 : shape.rows;
    rows.for_each_range(begin, end, [&](auto row, auto local_row, auto length) {
      std::byte* shared = assembled.get_block(row, column, precision).start.get_pointer();
      std::byte* own = local.get_block(local_row, local_column, precision).start.get_pointer();
      std::memcpy(is_gather ? shared : own, is_gather ? own : shared,
                  length * get_element_bytes(precision));
    });
  };
  columns.for_each_range(0, shape.columns, [&](auto column, auto local_column, auto length) {
    for (std::int64_t i = 0; i < length; ++i) copy_column(column + i, local_column + i);
  });
}

bool is_supported_by_gemr2d(const DistributedMatrix& matrix) {
  constexpr std::int64_t sentinel = 100'000'000;  // it exits at a size from here on
  return std::ranges::all_of(std::array{matrix.rows, matrix.columns}, [](const CyclicAxis& axis) {
    return !axis.is_replicated() && axis.first_block_size == axis.block_size &&
           std::max(axis.extent, axis.block_size) < sentinel;
  });
}

void run_gemr2d(void* gemr2d, const ProcessGrid& grid, const Redistribution& redistribution) {
  using Integer = const std::int32_t;
  using Function = void(Integer * m, Integer * n, void* a, Integer* ia, Integer* ja, Integer* desca,
                        void* b, Integer* ib, Integer* jb, Integer* descb, Integer* context);
  const auto& [direction, distributed, assembled, shape, precision] = redistribution;
  const auto row_count = static_cast<std::int32_t>(shape.rows);
  const std::int64_t max_width =
      std::max<std::int64_t>(1, max_panel_bytes / (shape.rows * get_element_bytes(precision)));
  for (std::int64_t column = 0; column < shape.columns; column += max_width) {
    const auto width = static_cast<std::int32_t>(std::min(max_width, shape.columns - column));
    Gemr2dOperand blocks{distributed, grid.context};
    blocks.column += static_cast<std::int32_t>(column);
    // One block, which the root owns.
    const Gemr2dOperand panel{{{row_count, row_count, row_count},
                               {width, width, width},
                               assembled.get_block(0, column, precision).start.get_pointer(),
                               assembled.leading_dimension},
                              grid.context};
    const Gemr2dOperand& source = direction == CopyDirection::gather ? blocks : panel;
    const Gemr2dOperand& target = direction == CopyDirection::gather ? panel : blocks;
    reinterpret_cast<Function*>(gemr2d)(
        &row_count, &width, source.data, &source.row, &source.column, source.descriptor.data(),
        target.data, &target.row, &target.column, target.descriptor.data(), &grid.context);
  }
}

}  // namespace offramp
