// Scans and copies matrices in host memory, accessing only their stored part.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/strided_copy.hpp"
#include "calls/blas_call.hpp"

namespace offramp {

struct HostMatrix {
  Matrix matrix;
  Shape shape;
  Precision precision;

  Extent get_extent() const {
    return {static_cast<std::uint64_t>(shape.rows * get_element_bytes(precision)),
            static_cast<std::uint64_t>(shape.columns)};
  }
  std::uint64_t get_pitch() const {
    return matrix.leading_dimension * get_element_bytes(precision);
  }
  ByteRange get_span() const {
    return shape.empty() ? ByteRange{}
                         : get_extent().get_span(matrix.start.get_pointer(), get_pitch());
  }
  /// Whether a launch could read it in a mirror.
  bool is_aligned() const {
    return matrix.start.get_address() % get_element_bytes(precision) == 0 &&
           matrix.leading_dimension <= std::numeric_limits<std::int32_t>::max();
  }
  Triangle get_triangle() const {
    return {shape.part == Part::full ? 0 : get_element_bytes(precision), shape.part == Part::lower};
  }
};

inline HostMatrix get_host_matrix(const BlasCall& call, Operand operand) {
  return {call.get_matrix(operand), get_shape(call, operand), call.routine.precision};
}

/// Which non-finite values a matrix contains, and the range of the finite ones.
struct MatrixStatistics {
  bool has_nan = false;
  bool has_signaling_nan = false;
  bool has_infinity = false;
  double max_magnitude = 0;  ///< magnitude of a finite real or imaginary part
  double min_nonzero = std::numeric_limits<double>::infinity();

  void merge(const MatrixStatistics& other);
};

/// Returns the bytes that writing to `matrix` would add to the process's resident memory.
std::uint64_t count_untouched_bytes(const HostMatrix& matrix);

/// Faults in the pages of a large matrix that is about to be written. Its contents do not change.
void populate_pages(ThreadPool& thread_pool, const HostMatrix& matrix);

/// Limited only by memory bandwidth.
bool is_all_finite(ThreadPool& thread_pool, const HostMatrix& matrix);

MatrixStatistics compute_statistics(ThreadPool& thread_pool, const HostMatrix& matrix);

void copy_matrix(ThreadPool& thread_pool, const HostMatrix& source, const Matrix& destination);

/// `is_all_finite` and `copy_matrix` in one pass over memory.
bool copy_and_check_finite(ThreadPool& thread_pool, const HostMatrix& source,
                           const Matrix& destination);

}  // namespace offramp
