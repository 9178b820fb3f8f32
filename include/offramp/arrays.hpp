// Device buffers, host arrays and views of both.
#pragma once

#include <cstddef>
#include <ranges>
#include <string>
#include <type_traits>
#include <vector>

#include "handles.hpp"

namespace offramp::inline v1 {

/// A host range that outlives the full expression, as asynchronous work requires.
template <class Range>
concept HostArray =
    std::ranges::borrowed_range<Range> && requires(Range array) { std::data(array); };

template <class Range>
using ElementOf = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;

/// A strided shape in elements: `planes` of `lines` of `length` contiguous elements.
struct Block {
  std::size_t length;
  std::size_t lines = 1;
  std::size_t line_stride = 0;  ///< 0 if contiguous
  std::size_t planes = 1;
  std::size_t plane_stride = 0;
};

/// A non-owning view of a buffer or of host memory.
template <class Element>
struct View {
  std::size_t size() const { return shape.length * shape.lines * shape.planes; }
  bool is_dense() const { return shape.lines == 1 && shape.planes == 1; }

  View section(std::size_t first, std::size_t count) const { return block(first, {count}); }

  View block(std::size_t first, Block part) const {
    if (part.line_stride == 0) part.line_stride = part.length;
    if (part.plane_stride == 0) part.plane_stride = part.line_stride * part.lines;
    const auto get_last_offset = [](std::size_t count, std::size_t stride) {
      return count == 0 ? 0 : static_cast<double>(count - 1) * static_cast<double>(stride);
    };
    const double end = static_cast<double>(first) + static_cast<double>(part.length) +
                       get_last_offset(part.lines, part.line_stride) +
                       get_last_offset(part.planes, part.plane_stride);
    if (!is_dense()) throw Error{OFFRAMP_BAD_ARGUMENT, "cannot take a section of a strided block"};
    if (end > static_cast<double>(size())) {
      refuse("a section from index %zu extends beyond the array size %zu", first, size());
    }
    return {buffer, host, is_mapped, offset + first, part};
  }

  offramp_buffer buffer;
  Element* host;
  bool is_mapped;  ///< refers to the device copy of `host`
  std::size_t offset;
  Block shape;
};

template <HostArray Range>
View<ElementOf<Range>> view(Range&& array) {
  return {0, std::data(array), false, 0, {std::size(array)}};
}

/// Returns the device copy of a mapped host range, or of a subrange.
template <HostArray Range>
View<ElementOf<Range>> resident(Range&& array) {
  return {0, std::data(array), true, 0, {std::size(array)}};
}

/// Owns device memory. A buffer from `map` keeps its mapping alive.
template <class Element>
class Buffer : public Handle {
  static_assert(std::is_trivially_copyable_v<Element>);

 public:
  Buffer() = default;
  Buffer(offramp_buffer buffer, std::size_t size, Element* host = nullptr)
      : Handle{buffer}, size_{size}, host_{host} {}

  std::size_t size() const { return size_; }
  View<Element> whole() const { return {handle_, host_, false, 0, {size_}}; }
  View<Element> section(std::size_t first, std::size_t count) const {
    return whole().section(first, count);
  }
  View<Element> block(std::size_t first, Block part) const { return whole().block(first, part); }

  /// Returns the device address.
  Element* native() const {
    void* address = nullptr;
    check(offramp_native_pointer(handle_, &address));
    return static_cast<Element*>(address);
  }

 private:
  std::size_t size_ = 0;
  Element* host_ = nullptr;
};

template <class Element>
View<Element> view(const Buffer<Element>& buffer) {
  return buffer.whole();
}
template <class Element>
View<Element> view(const View<Element>& other) {
  return other;
}

/// A host array that a launch copies.
template <class Element>
struct Copied {
  offramp_arg_kind kind;
  Element* data;
  std::size_t size;
};

template <HostArray Range>
Copied<ElementOf<Range>> in(Range&& array) {
  return {OFFRAMP_IN, std::data(array), std::size(array)};
}
template <HostArray Range>
  requires(!std::is_const_v<ElementOf<Range>>)
Copied<ElementOf<Range>> out(Range&& array) {
  return {OFFRAMP_OUT, std::data(array), std::size(array)};
}
template <HostArray Range>
  requires(!std::is_const_v<ElementOf<Range>>)
Copied<ElementOf<Range>> inout(Range&& array) {
  return {OFFRAMP_INOUT, std::data(array), std::size(array)};
}

/// The argument for a kernel's Result parameter. The launch returns one for each.
template <class Element>
class Pending : public Handle {
 public:
  Pending() = default;
  Pending(offramp_result result, Event launch_event) : Handle{result}, event{launch_event} {}

  /// Each accessor waits for the kernel.
  std::size_t size() const {
    std::size_t bytes = 0;
    check(offramp_result_size(handle_, &bytes));
    return bytes / sizeof(Element);
  }
  std::vector<Element> get() const {
    std::vector<Element> elements(size());
    check(offramp_result_read(handle_, elements.data(), elements.size() * sizeof(Element), 0));
    return elements;
  }
  Buffer<Element> buffer() const {
    offramp_buffer buffer_handle = 0;
    check(offramp_result_buffer(handle_, &buffer_handle));
    return {buffer_handle, size()};
  }

  Event event;
};

template <class Element>
Pending<Element> result() {
  return {};
}

}  // namespace offramp::inline v1
