// Copies between a program's strided FFT arrays and the dense layout that devices use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/thread_pool.hpp"
#include "calls/fft_call.hpp"
#include "offload/plan/fft/element_conversion.hpp"
#include "offload/plan/host_matrix.hpp"

namespace offramp {

/// An FFT call's input or output. Elements are indexed in dense order: transform by transform.
class StridedArray {
 public:
  StridedArray(const FftCall& call, bool is_input);

  /// In the dense layout.
  std::int64_t get_element_bytes() const { return element_bytes_; }

  /// Copies `count` elements, starting at index `first`: an input's to `dense`, an output's from
  /// it.
  void copy_elements(ThreadPool& thread_pool, std::int64_t first, std::int64_t count,
                     std::byte* dense) const;

  /// Returns the array as one column, or an empty matrix if it differs from the dense layout.
  HostMatrix get_dense_matrix() const;

  /// Returns the time of `copy_elements`, as a multiple of a contiguous copy's.
  double estimate_copy_factor() const;

  /// Returns how many bytes the array spans below its start address, and from that address on.
  std::pair<std::int64_t, std::int64_t> get_byte_span() const;

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stored_size;  // the rest is padding
    std::int64_t pitch;        // in bytes
  };

  /// Returns null for padding.
  std::byte* find_element(std::int64_t index) const;

  /// Copies a part of the innermost axis, or several whole ones. Returns the number of elements.
  std::int64_t copy_block(std::int64_t first, std::int64_t max_count, std::byte* dense,
                          bool bypass_cache) const;

  void copy_run(std::byte* strided, std::int64_t pitch, std::byte* dense, std::int64_t dense_pitch,
                std::int64_t count) const;

  bool is_input_;
  std::byte* start_;
  Precision precision_;
  std::int64_t element_bytes_ = offramp::get_element_bytes(precision_);
  ElementFormat format_;
  std::int64_t stored_bytes_ = std::int64_t{format_.component_bytes} * format_.component_count;
  ElementConversion conversion_;
  std::vector<Axis> axes_;      // innermost first, with contiguous axes merged
  bool is_transposed_ = false;  // the second axis has the smaller pitch
};

/// Removes the non-Hermitian part of `count` dense complex-to-real inputs. FFTW ignores that part,
/// whereas it makes cuFFT's result undefined.
void make_hermitian(ThreadPool& thread_pool, const FftShape& shape, std::int64_t count,
                    std::byte* dense);

}  // namespace offramp
