// Device arrays and thread indices for kernels.
#pragma once

#include <cstddef>
#include <type_traits>

#include "detail/platform.hpp"

namespace offramp {

/// An array in device memory.
template <class Element>
class Span {
 public:
  Span() = default;
  OFFRAMP_ANYWHERE Span(Element* data, std::size_t size) : data_{data}, size_{size} {}

  template <class Mutable>
    requires std::is_same_v<const Mutable, Element>
  OFFRAMP_ANYWHERE Span(Span<Mutable> other)  // NOLINT(google-explicit-constructor)
      : data_{other.data()}, size_{other.size()} {}

  OFFRAMP_ANYWHERE Element* data() const { return data_; }
  OFFRAMP_ANYWHERE std::size_t size() const { return size_; }
  OFFRAMP_ANYWHERE std::size_t size_bytes() const { return size_ * sizeof(Element); }
  OFFRAMP_ANYWHERE Element* begin() const { return data_; }
  OFFRAMP_ANYWHERE Element* end() const { return data_ + size_; }
  OFFRAMP_ANYWHERE Element& operator[](std::size_t index) const { return data_[index]; }
  OFFRAMP_ANYWHERE Span subspan(std::size_t first, std::size_t count) const {
    return {data_ + first, count};
  }

 private:
  Element* data_ = nullptr;
  std::size_t size_ = 0;
};

/// A kernel with this parameter runs on all of the device's threads, and otherwise on one. The
/// threads need not run concurrently, so none may wait for another.
class Threads {
 public:
  /// One thread's indices: contiguous on a CPU, and strided by the grid size on a GPU.
  struct Range {
    std::size_t at;
    std::size_t last;
    std::size_t step;

    OFFRAMP_ANYWHERE Range begin() const { return *this; }
    OFFRAMP_ANYWHERE std::size_t end() const { return last; }
    OFFRAMP_ANYWHERE std::size_t operator*() const { return at; }
    OFFRAMP_ANYWHERE bool operator!=(std::size_t limit) const { return at < limit; }
    OFFRAMP_ANYWHERE void operator++() {
#ifdef __CUDA_ARCH__
      at += step;
#else
      ++at;  // a constant step, so that the loop vectorizes
#endif
    }
  };

  OFFRAMP_ANYWHERE Threads(std::size_t index, std::size_t count) : index_{index}, count_{count} {}

  OFFRAMP_ANYWHERE std::size_t index() const { return index_; }
  OFFRAMP_ANYWHERE std::size_t count() const { return count_; }

  /// Returns this thread's partition of [first, last).
  OFFRAMP_ANYWHERE Range range(std::size_t first, std::size_t last) const {
#ifdef __CUDA_ARCH__
    return {first + index_, last, count_};
#else
    const std::size_t size = last > first ? last - first : 0;
    const auto get_start = [&](std::size_t thread) {
      return first + (size / count_ * thread) + (thread < size % count_ ? thread : size % count_);
    };
    return {get_start(index_), get_start(index_ + 1), 1};
#endif
  }
  OFFRAMP_ANYWHERE Range range(std::size_t size) const { return range(0, size); }

 private:
  std::size_t index_;
  std::size_t count_;
};

/// For float, double, and integers of 32 or 64 bits. Returns the previous value of `sum`.
template <class Number>
OFFRAMP_ANYWHERE Number atomic_add(Number& sum, std::type_identity_t<Number> term) {
  return detail::fetch_add(sum, term);
}

}  // namespace offramp
