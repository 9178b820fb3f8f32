// Collective operations on a process grid, through the program's own BLACS. Needs no libc.
#pragma once

#include <cstdint>
#include <span>

namespace offramp {

/// The Fortran entry points. Every rank of a grid must make the same sequence of collective calls.
struct Blacs {
  using Integer = std::int32_t;

  bool is_complete() const {
    return gridinfo != nullptr && igamx2d != nullptr && igebs2d != nullptr && igebr2d != nullptr;
  }

  /// An invalid context yields -1, which fills as many bits as integers have.
  bool has_64_bit_integers() const {
    const std::int64_t context = -1;
    std::int64_t value = 0;
    gridinfo(&context, &value, &value, &value, &value);
    return value == -1;
  }

  void (*gridinfo)(const void* context, void* row_count, void* column_count, void* row,
                   void* column);
  void (*igamx2d)(const Integer* context, const char* scope, const char* topology, const Integer* m,
                  const Integer* n, Integer* a, const Integer* lda, Integer* rows, Integer* columns,
                  const Integer* ldia, const Integer* target_row, const Integer* target_column);
  void (*igebs2d)(const Integer* context, const char* scope, const char* topology, const Integer* m,
                  const Integer* n, Integer* a, const Integer* lda);
  void (*igebr2d)(const Integer* context, const char* scope, const char* topology, const Integer* m,
                  const Integer* n, Integer* a, const Integer* lda, const Integer* source_row,
                  const Integer* source_column);
};

class ProcessGrid {
 public:
  /// Does not communicate.
  ProcessGrid(const Blacs& blacs, std::int32_t grid_context)
      : context{grid_context}, blacs_{blacs} {
    blacs.gridinfo(&context, &row_count, &column_count, &row, &column);
  }

  bool has_this_rank() const {
    return row >= 0 && row < row_count && column >= 0 && column < column_count;
  }
  int get_rank_count() const { return row_count * column_count; }
  int get_rank() const { return (row * column_count) + column; }
  bool is_root() const { return get_rank() == 0; }

  /// Replaces each of `values`, which must not be negative, by its maximum over the ranks.
  void reduce_to_maximum(std::span<std::int32_t> values) const {
    const auto count = static_cast<std::int32_t>(values.size());
    const std::int32_t column_total = 1;
    const std::int32_t none = -1;
    std::int32_t unused = 0;
    blacs_.igamx2d(&context, "All", " ", &count, &column_total, values.data(), &count, &unused,
                   &unused, &none, &none, &none);
  }

  /// Sends the root's `values` to all other ranks.
  void broadcast(std::span<std::int32_t> values) const {
    const auto count = static_cast<std::int32_t>(values.size());
    const std::int32_t column_total = 1;
    const std::int32_t root = 0;
    if (is_root())
      return blacs_.igebs2d(&context, "All", " ", &count, &column_total, values.data(), &count);
    blacs_.igebr2d(&context, "All", " ", &count, &column_total, values.data(), &count, &root,
                   &root);
  }

  std::int32_t context;
  std::int32_t row_count = -1;
  std::int32_t column_count = -1;
  std::int32_t row = -1;
  std::int32_t column = -1;

 private:
  const Blacs& blacs_;
};

}  // namespace offramp
