// Offramp's C++ interface; see docs/api.md, and offramp.h for the contracts.
#pragma once

#include <initializer_list>
#include <limits>

#include "detail/arguments.hpp"
#include "kernel.hpp"

namespace offramp::inline v1 {

/// The memory operations common to devices and streams.
class MemoryOwner : public Handle {
 public:
  using Handle::Handle;

  /// Returns the device's name and current budget.
  offramp_device_info info() const {
    offramp_device_info device_info{};
    check(offramp_query(handle_, &device_info));
    return device_info;
  }

  template <class Element>
  Buffer<Element> allocate(std::size_t size) const {
    if (size > std::numeric_limits<std::size_t>::max() / sizeof(Element)) {
      refuse("the size of %zu elements of %zu bytes overflows", size, sizeof(Element));
    }
    offramp_buffer buffer = 0;
    check(offramp_allocate(handle_, size * sizeof(Element), &buffer));
    return {buffer, size};
  }

  template <HostArray Range>
  [[nodiscard]] Buffer<ElementOf<Range>> map(Range&& array) const {
    const View part = view(array);
    offramp_buffer buffer = 0;
    check(offramp_map(handle_, part.host, part.size() * sizeof *part.host, &buffer));
    return {buffer, part.size(), part.host};
  }

  /// Takes ownership of a block that a kernel allocated from its Heap.
  template <class Element>
  [[nodiscard]] Buffer<Element> adopt(Span<Element> block) const {
    offramp_buffer buffer = 0;
    check(offramp_adopt(handle_, block.data(), block.size_bytes(), &buffer));
    return {buffer, block.size()};
  }
};

class Device : public MemoryOwner {
 public:
  using MemoryOwner::MemoryOwner;
};

/// `name` is "cpu", "cuda:1", or "" for the default device.
inline Device device(const std::string& name = "") {
  offramp_device opened = 0;
  check(offramp_open(name.c_str(), &opened));
  return Device{opened};
}

/// Finds a kernel in a shared library, for `Stream::launch`.
inline const offramp_kernel* find_kernel(const std::string& library, const std::string& name) {
  const offramp_kernel* kernel = nullptr;
  check(offramp_find_kernel(library.c_str(), name.c_str(), &kernel));
  return kernel;
}

class Stream : public MemoryOwner {
 public:
  explicit Stream(const Device& device) { check(offramp_create_stream(device.handle(), &handle_)); }

  /// `array` is a mapping, a mapped host array, or a section or block of either.
  template <class Array>
  Event upload(Array&& array) const {
    const auto [on_host, on_device] = get_host_and_device_views(view(std::forward<Array>(array)));
    return transfer(on_device, on_host);
  }
  template <class Array>
  Event download(Array&& array) const {
    const auto [on_host, on_device] = get_host_and_device_views(view(std::forward<Array>(array)));
    return copy(on_host, on_device);
  }

  /// Copies between arrays, sections or blocks of equal size, of which one is on this device.
  template <class To, class From>
  Event copy(To&& to, From&& from) const {
    const View target = view(std::forward<To>(to));
    static_assert(!std::is_const_v<std::remove_reference_t<decltype(*target.host)>>);
    return transfer(target, view(std::forward<From>(from)));
  }

  /// Returns an Event, or the Pending for a `result` argument, or a tuple of those for several.
  template <class Kernel, class... Arguments>
  auto launch(const Kernel& kernel, const Arguments&... arguments) const {
    using Callable = std::decay_t<const Kernel&>;
    if constexpr (std::is_convertible_v<Callable, const offramp_kernel*>) {
      std::array<offramp_arg, sizeof...(Arguments)> args{convert_argument(arguments)...};
      return detail::launch<Arguments...>(handle_, kernel, args);
    } else {
      using Converted = decltype(deduce_passed_arguments(
          decltype(detail::deduce_parameters(Callable{kernel})){}));
      static_assert(std::tuple_size_v<Converted> == sizeof...(Arguments),
                    "pass one argument for each parameter except Threads, Heap and Files");
      const auto with_callable = [&](const auto&... passed) {
        std::array<offramp_arg, sizeof...(passed)> args{passed.arg()...};
        return detail::launch<Arguments...>(handle_, &detail::get_kernel<Callable>(), args);
      };
      const Converted converted{arguments...};
      if constexpr (detail::Bound<Callable>::is_passed) {
        const detail::PassedArgument<Callable> callable{kernel};
        return std::apply([&](const auto&... rest) { return with_callable(callable, rest...); },
                          converted);
      } else {
        return std::apply(with_callable, converted);
      }
    }
  }

  /// Enqueues a BLAS or LAPACK routine: `call("dpotrf", 'L', n, a, n)`.
  template <class... Arguments>
  Event call(const char* routine, const Arguments&... arguments) const {
    const std::array<offramp_arg, sizeof...(Arguments)> args{detail::to_arg(arguments)...};
    Event event;
    check(offramp_call(handle_, routine, args.data(), args.size(), &event.raw));
    return event;
  }

  template <class Input, class Output>
  Event fft(offramp_fft_kind kind, std::initializer_list<std::int64_t> sizes, const Input& input,
            const Output& output) const {
    const offramp_arg from = detail::to_arg(input);
    const offramp_arg to = detail::to_arg(output);
    const int real_bytes = (from.type / 256) / (from.type % 256 == 'c' ? 2 : 1);
    Event event;
    check(offramp_fft(handle_, kind, real_bytes, static_cast<int>(sizes.size()), sizes.begin(),
                      &from, &to, &event.raw));
    return event;
  }

  /// Later work on this stream starts after `event`, which may belong to any device.
  void after(const Event& event) const { check(offramp_after(handle_, event.raw)); }

  Event record() const {
    Event event;
    check(offramp_record(handle_, &event.raw));
    return event;
  }

  void finish() const { check(offramp_finish(handle_)); }

  /// Returns the cudaStream_t.
  void* native() const {
    void* stream = nullptr;
    check(offramp_native_stream(handle_, &stream));
    return stream;
  }

 private:
  template <class Argument>
  static offramp_arg convert_argument(const Argument& argument) {
    if constexpr (requires { detail::to_arg(argument); }) {
      return detail::to_arg(argument);
    } else {
      static_assert(std::is_trivially_copyable_v<Argument> && !std::is_pointer_v<Argument> &&
                        !std::ranges::view<Argument>,
                    "pass a host array as in, out, inout or resident");
      return offramp_host(OFFRAMP_VALUE, &argument, sizeof argument);
    }
  }

  template <class Element>
  static std::pair<View<Element>, View<Element>> get_host_and_device_views(
      const View<Element>& array) {
    if (array.buffer != 0 && array.host == nullptr && array.size() > 0) {
      throw Error{OFFRAMP_NOT_MAPPED, "this buffer maps no host array; use copy"};
    }
    return {{0, array.host, false, array.offset, array.shape},
            {array.buffer, array.host, array.buffer == 0, array.offset, array.shape}};
  }

  template <class To, class From>
  Event transfer(const View<To>& to, const View<From>& from) const {
    static_assert(std::is_same_v<const To, const From>,
                  "the source and destination have different element types");
    constexpr std::size_t bytes = sizeof(To);
    const Block& shape = to.is_dense() ? from.shape : to.shape;
    if (to.size() != from.size()) refuse("cannot copy %zu elements to %zu", from.size(), to.size());
    if (!from.is_dense() &&
        (shape.length != from.shape.length || shape.lines != from.shape.lines)) {
      refuse("cannot copy between blocks of %zu elements whose shapes differ", to.size());
    }
    const auto make_endpoint = [](const auto& end) {
      const std::size_t unit = end.is_dense() ? 0 : bytes;
      return offramp_place{end.buffer,
                           end.host,
                           end.is_mapped,
                           end.offset * bytes,
                           end.shape.line_stride * unit,
                           end.shape.plane_stride * unit};
    };
    const offramp_place target = make_endpoint(to);
    const offramp_place source = make_endpoint(from);
    Event event;
    check(offramp_copy(handle_, &target, &source, shape.length * bytes, shape.lines, shape.planes,
                       &event.raw));
    return event;
  }
};

}  // namespace offramp::inline v1
