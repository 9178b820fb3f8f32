// Converts C++ arguments to `offramp_arg`.
#pragma once

#include <array>
#include <string_view>
#include <tuple>

#include "../arrays.hpp"
#include "entry.hpp"

namespace offramp::detail {

template <class Element>
offramp_arg to_arg(const Copied<Element>& array) {
  return {
      array.kind, get_type_code<Element>(), array.data, array.size * sizeof(Element), 0, 0, 0, 0,
      0};
}

template <class Element>
offramp_arg to_arg(const View<Element>& array) {
  if (array.buffer == 0 && !array.is_mapped) {
    throw Error{OFFRAMP_BAD_ARGUMENT, "pass a host array as in, out, inout or resident"};
  }
  if (!array.is_dense()) throw Error{OFFRAMP_BAD_ARGUMENT, "a strided block can only be copied"};
  return {array.is_mapped ? OFFRAMP_RESIDENT : OFFRAMP_BUFFER,
          get_type_code<Element>(),
          array.is_mapped ? array.host + array.offset : nullptr,
          array.size() * sizeof(Element),
          array.buffer,
          array.is_mapped ? 0 : array.offset * sizeof(Element),
          0,
          0,
          0};
}

template <class Element>
offramp_arg to_arg(const Buffer<Element>& buffer) {
  return to_arg(buffer.whole());
}

template <class Number>
  requires(get_type_code<Number>() != 0)
offramp_arg to_arg(const Number& number) {
  if constexpr (std::is_integral_v<Number>) {
    return offramp_int(static_cast<std::int64_t>(number));
  } else {
    return offramp_real(std::real(number), std::imag(number));
  }
}

inline offramp_arg to_arg(const offramp_arg& arg) { return arg; }

inline offramp_arg to_arg(std::string_view text) {
  return offramp_host(OFFRAMP_TEXT, text.data(), text.size());
}

inline offramp_arg to_arg(const char* text) {
  if (text == nullptr) throw Error{OFFRAMP_BAD_ARGUMENT, "a string argument is null"};
  return to_arg(std::string_view{text});
}

template <class Element>
offramp_arg to_arg(const Pending<Element>&) {
  return {OFFRAMP_RESULT, get_type_code<Element>(), nullptr, sizeof(Element), 0, 0, 0, 0, 0};
}

template <class HostRange>
  requires std::ranges::contiguous_range<HostRange> &&
               (!std::is_convertible_v<HostRange, std::string_view>)
offramp_arg to_arg(const HostRange&) = delete;  // pass it as in, out, inout or resident

/// Converts a caller's argument for `Parameter`. It must live until the launch is enqueued.
template <class Parameter>
struct PassedArgument {
  PassedArgument(const Parameter& argument)
      : value{argument} {}  // NOLINT(google-explicit-constructor)
  offramp_arg arg() const {
    if constexpr (Bound<Parameter>::role == abi::Role::function) {
      return offramp_host(OFFRAMP_FUNCTION, reinterpret_cast<const void*>(value), 0);
    } else {
      return offramp_host(OFFRAMP_VALUE, &value, sizeof value);
    }
  }
  Parameter value;
};

struct ConvertedArgument {
  offramp_arg arg() const { return converted; }
  offramp_arg converted;
};

/// The runtime converts a number of another type, and rejects one that is out of range.
template <class Number>
  requires(get_type_code<Number>() != 0)
struct PassedArgument<Number> {
  PassedArgument(const Number& argument)
      : value{argument} {}  // NOLINT(google-explicit-constructor)
  template <class Other>
    requires(get_type_code<Other>() != 0)
  PassedArgument(const Other& argument)
      : other{to_arg(argument)} {}  // NOLINT(google-explicit-constructor)

  offramp_arg arg() const {
    return other.kind == OFFRAMP_VALUE ? offramp_host(OFFRAMP_VALUE, &value, sizeof value) : other;
  }
  Number value{};
  offramp_arg other = offramp_host(OFFRAMP_VALUE, nullptr, 0);
};

template <class Element>
struct PassedArgument<Span<Element>> : ConvertedArgument {
  template <template <class> class Array, class ArrayElement>
  PassedArgument(const Array<ArrayElement>& array)
      : ConvertedArgument{to_arg(array)} {  // NOLINT(google-explicit-*)
    static_assert(
        std::is_same_v<const ArrayElement, const Element> && !requires { array.event; },
        "the array's element type differs from that of the kernel's Span");
  }
};

template <>
struct PassedArgument<const char*> : ConvertedArgument {
  template <std::convertible_to<std::string_view> Text>
  PassedArgument(const Text& text)
      : ConvertedArgument{to_arg(text)} {}  // NOLINT(google-explicit-constructor)
};

template <class Element>
struct PassedArgument<Result<Element>> : ConvertedArgument {
  PassedArgument(const Pending<Element>& pending)
      : ConvertedArgument{to_arg(pending)} {}  // NOLINT(google-explicit-*)
};

template <class... Parameters>
auto deduce_passed_arguments(List<Parameters...>) -> decltype(std::tuple_cat(
    std::declval<std::conditional_t<Bound<Parameters>::is_passed,
                                    std::tuple<PassedArgument<Parameters>>, std::tuple<>>>()...));

template <class Argument>
constexpr bool is_result = false;
template <class Element>
constexpr bool is_result<Pending<Element>> = true;

template <class Argument>
using ResultsOf = std::conditional_t<is_result<Argument>, std::tuple<Argument>, std::tuple<>>;

/// Enqueues a kernel. Returns its event, its single result, or a tuple of results.
template <class... Arguments, std::size_t Count>
auto launch(offramp_stream stream, const offramp_kernel* kernel,
            std::array<offramp_arg, Count>& args) {
  using Results = decltype(std::tuple_cat(std::declval<ResultsOf<Arguments>>()...));
  std::array<offramp_result, std::tuple_size_v<Results>> handles{};
  for (std::size_t next = 0, i = 0; next != handles.size(); ++i) {
    if (args[i].kind == OFFRAMP_RESULT) args[i].host = &handles[next++];
  }
  Event event;
  check(offramp_launch(stream, kernel, args.data(), Count, &event.raw));

  if constexpr (std::tuple_size_v<Results> == 0) {
    return event;
  } else if constexpr (std::tuple_size_v<Results> == 1) {
    return std::tuple_element_t<0, Results>{handles[0], event};
  } else {
    Results results;
    std::size_t next = 0;
    std::apply([&](auto&... result) { ((result = {handles[next++], event}), ...); }, results);
    return results;
  }
}

}  // namespace offramp::detail
