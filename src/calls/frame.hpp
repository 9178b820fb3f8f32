// A call's arguments as the x86-64 calling convention passes them. Needs no libc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "calls/routine.hpp"
#include "calls/symbol_mangling.hpp"

namespace offramp {

using Word = std::uint64_t;

/// The six integer registers, three vector registers, then the stack. A thunk builds the first
/// words just below its return address, so that the caller's stack arguments follow in place.
struct Frame {
  static constexpr std::size_t integer_registers = 6;
  static constexpr std::size_t first_vector = 6;
  static constexpr std::size_t result = 8;  // replaces the third vector unless forwarded
  static constexpr std::size_t return_address = 9;
  static constexpr std::size_t first_on_stack = 10;
  static constexpr std::size_t max_integers =
      max_parameters + 3;  // with Fortran's hidden string lengths

  /// Returns the offset in `words` of integer or pointer argument `index`.
  static constexpr std::size_t get_integer_word(std::size_t index) {
    return index < integer_registers ? index : index - integer_registers + first_on_stack;
  }

  /// Sets the integer arguments from `index` on to 1, Fortran's hidden length of an option.
  void append_string_lengths(std::size_t index) {
    for (; index < max_integers; ++index) words[get_integer_word(index)] = 1;
  }

  std::array<Word, first_on_stack + max_integers - integer_registers> words;
};

/// Calls `function` with the frame's arguments. The ABI lets it ignore any excess ones.
inline Word call_with_frame(void* function, const Frame& frame) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    using Function = Word(double, double, double, decltype(Word{Index})...);
    return reinterpret_cast<Function*>(function)(
        __builtin_bit_cast(double, frame.words[Frame::first_vector]),
        __builtin_bit_cast(double, frame.words[Frame::first_vector + 1]),
        __builtin_bit_cast(double, frame.words[Frame::first_vector + 2]),
        frame.words[Frame::get_integer_word(Index)]...);
  }(std::make_index_sequence<Frame::max_integers>{});
}

constexpr bool is_scalar(Parameter parameter) {
  return parameter >= Parameter::alpha && parameter <= Parameter::real_beta;
}

constexpr bool is_matrix(Parameter parameter) {
  return parameter == Parameter::a || parameter == Parameter::b || parameter == Parameter::c;
}

constexpr bool is_real_scalar(Parameter parameter, Precision precision) {
  return is_scalar(parameter) && (!is_complex(precision) || parameter == Parameter::real_alpha ||
                                  parameter == Parameter::real_beta);
}

struct ArgumentSlot {
  std::size_t word;
  bool is_by_value;
};

/// Calls `visit(parameter, slot)` for each parameter, and returns the number of integer arguments.
/// The CBLAS layout argument, which comes first, is not visited.
template <class Visitor>
constexpr std::size_t for_each_parameter(Routine routine, Convention convention,
                                         const Visitor& visit) {
  const bool is_cblas = convention == Convention::cblas;
  std::size_t integer_count = is_cblas ? 1 : 0;
  std::size_t vector_count = 0;
  for (const Parameter parameter : routine.get_blas_row().signature) {
    if (is_cblas && is_real_scalar(parameter, routine.precision)) {
      visit(parameter, ArgumentSlot{Frame::first_vector + vector_count++, true});
    } else {
      const bool by_value = is_matrix(parameter) || (is_cblas && !is_scalar(parameter));
      visit(parameter, ArgumentSlot{Frame::get_integer_word(integer_count++), by_value});
    }
  }
  return integer_count;
}

}  // namespace offramp
