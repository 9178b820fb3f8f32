#include "offload/plan/fft/packing.hpp"

#include <algorithm>
#include <complex>
#include <cstring>

#include "base/strided_copy.hpp"

namespace offramp {
namespace {

/// A transposing copy takes this many lines at once, so that it uses whole cache lines. With more,
/// lines whose pitch is a power of two would evict one another.
constexpr std::int64_t tile_line_count = 8;
constexpr std::int64_t max_tile_length = 1 << 16;

template <class Real>
void symmetrize_planes(const FftShape& shape, std::complex<Real>* data) {
  const std::size_t last = shape.rank - 1;
  const std::int64_t length = shape.get_stored_size(last, true);
  const std::int64_t outer = last == 2 ? shape.sizes[0] : 1;
  const std::int64_t inner = last >= 1 ? shape.sizes[last - 1] : 1;
  const std::int64_t nyquist = shape.sizes[last] % 2 == 0 ? length - 1 : 0;
  for (const std::int64_t plane : {std::int64_t{0}, nyquist}) {
    for (std::int64_t row = 0; row < outer * inner; ++row) {
      const std::int64_t mirror_row =
          ((outer - (row / inner)) % outer * inner) + ((inner - (row % inner)) % inner);
      std::complex<Real>& value = data[(row * length) + plane];
      std::complex<Real>& mirror_value = data[(mirror_row * length) + plane];
      if (mirror_row < row || value == std::conj(mirror_value)) continue;
      const std::complex<Real> mean = (value + std::conj(mirror_value)) / Real{2};
      value = mean;
      mirror_value = std::conj(mean);
    }
  }
}

}  // namespace

StridedArray::StridedArray(const FftCall& call, bool is_input)
    : is_input_{is_input},
      start_{(is_input ? call.input : call.output).get_pointer()},
      precision_{call.shape.get_precision(is_input)},
      format_{(is_input ? call.input_format : call.output_format)
                  .value_or(get_native_format(precision_))},
      conversion_{is_input ? format_ : get_native_format(precision_),
                  is_input ? get_native_format(precision_) : format_} {
  const auto add_axis = [&](std::int64_t size, std::int64_t padding, const Dimension& dimension) {
    const std::int64_t pitch = dimension.get_stride(is_input) * stored_bytes_;
    Axis* inner = axes_.empty() ? nullptr : &axes_.back();
    if (inner != nullptr && inner->stored_size == inner->size &&
        inner->pitch * inner->size == pitch) {
      *inner = {inner->size * size, inner->size * (size - padding), inner->pitch};
    } else {
      axes_.push_back({size, size - padding, pitch});
    }
  };
  for (std::size_t i = call.shape.rank; i-- > 0;) {
    add_axis(call.shape.get_stored_size(i, is_input), is_input ? call.padding[i] : 0,
             call.dimensions[i]);
  }
  for (std::size_t i = call.loop_count; i-- > 0;)
    add_axis(call.get_loops()[i].size, 0, call.get_loops()[i]);
  is_transposed_ = axes_.size() > 1 && std::abs(axes_[1].pitch) < std::abs(axes_[0].pitch) &&
                   axes_[0].size <= max_tile_length;
}

HostMatrix StridedArray::get_dense_matrix() const {
  const auto [size, stored_size, pitch] = axes_.front();
  if (axes_.size() != 1 || pitch != element_bytes_ || stored_size != size ||
      !conversion_.is_identity())
    return {};
  return {{Location::from_pointer(start_), size}, {size, 1}, precision_};
}

double StridedArray::estimate_copy_factor() const {
  constexpr std::int64_t cache_line_bytes = 64;
  if (std::abs(axes_.front().pitch) < cache_line_bytes) return 1;
  return is_transposed_ && std::abs(axes_[1].pitch) < cache_line_bytes ? 3 : 10;
}

std::pair<std::int64_t, std::int64_t> StridedArray::get_byte_span() const {
  std::pair<std::int64_t, std::int64_t> span{0, stored_bytes_};
  for (const Axis& axis : axes_) {
    (axis.pitch < 0 ? span.first : span.second) += (axis.stored_size - 1) * std::abs(axis.pitch);
  }
  return span;
}

std::byte* StridedArray::find_element(std::int64_t index) const {
  std::byte* element = start_;
  for (const Axis& axis : axes_) {
    if (index % axis.size >= axis.stored_size) return nullptr;
    element += index % axis.size * axis.pitch;
    index /= axis.size;
  }
  return element;
}

void StridedArray::copy_run(std::byte* strided, std::int64_t pitch, std::byte* dense,
                            std::int64_t dense_pitch, std::int64_t count) const {
  conversion_.copy_run(is_input_ ? ElementRun{dense, dense_pitch, strided, pitch, count}
                                 : ElementRun{strided, pitch, dense, dense_pitch, count});
}

std::int64_t StridedArray::copy_block(std::int64_t first, std::int64_t max_count, std::byte* dense,
                                      bool bypass_cache) const {
  const auto [length, stored_length, pitch] = axes_.front();
  const std::int64_t position = first % length;
  const std::int64_t count = std::min(max_count, length - position);
  std::byte* strided = find_element(first);
  const std::int64_t stored_count =
      strided == nullptr ? 0 : std::min(count, stored_length - position);
  std::int64_t line_count = 1;
  if (is_transposed_ && strided != nullptr && count == length) {
    const std::int64_t lines_left = axes_[1].stored_size - (first / length % axes_[1].size);
    line_count = std::min({tile_line_count, max_count / length, lines_left});
  }

  const std::int64_t line_bytes = length * element_bytes_;
  if (line_count > 1) {
    for (std::int64_t i = 0; i < stored_count; ++i)
      copy_run(strided + (i * pitch), axes_[1].pitch, dense + (i * element_bytes_), line_bytes,
               line_count);
  } else if (stored_count > 0 && pitch == element_bytes_ && conversion_.is_identity()) {
    copy_bytes(is_input_ ? dense : strided, is_input_ ? strided : dense, stored_count * pitch,
               bypass_cache);
  } else {
    copy_run(strided, pitch, dense, element_bytes_, stored_count);
  }
  for (std::int64_t line = 0; line < line_count && stored_count < count; ++line) {
    std::memset(dense + (line * line_bytes) + (stored_count * element_bytes_), 0,
                (count - stored_count) * element_bytes_);
  }
  return line_count * count;
}

void StridedArray::copy_elements(ThreadPool& thread_pool, std::int64_t first, std::int64_t count,
                                 std::byte* dense) const {
  const bool bypass_cache = bypasses_cache(count * element_bytes_);
  const auto chunk_size =
      round_up<std::int64_t>(static_cast<std::int64_t>(parallel_chunk_bytes) / element_bytes_,
                             is_transposed_ ? tile_line_count * axes_.front().size : 1);
  thread_pool.for_each(divide_up(count, chunk_size), [&](std::int64_t chunk) {
    const std::int64_t end = std::min(count, (chunk + 1) * chunk_size);
    for (std::int64_t offset = chunk * chunk_size; offset < end;)
      offset +=
          copy_block(first + offset, end - offset, dense + (offset * element_bytes_), bypass_cache);
  });
}

void make_hermitian(ThreadPool& thread_pool, const FftShape& shape, std::int64_t count,
                    std::byte* dense) {
  const std::int64_t bytes = shape.get_stored_bytes(true);
  const std::int64_t chunk_size = divide_up<std::int64_t>(16 * MiB, bytes);
  thread_pool.for_each(divide_up(count, chunk_size), [&](std::int64_t chunk) {
    for (std::int64_t i = chunk * chunk_size; i < std::min(count, (chunk + 1) * chunk_size); ++i) {
      if (shape.is_double) {
        symmetrize_planes(shape, reinterpret_cast<std::complex<double>*>(dense + (i * bytes)));
      } else {
        symmetrize_planes(shape, reinterpret_cast<std::complex<float>*>(dense + (i * bytes)));
      }
    }
  });
}

}  // namespace offramp
