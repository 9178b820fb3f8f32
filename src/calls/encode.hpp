// Encodes a `BlasCall` as arguments, and calls a library's routine. Needs no libc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "calls/blas_call.hpp"
#include "calls/frame.hpp"

namespace offramp {

inline constexpr Word cblas_row_major = 101;
inline constexpr Word cblas_column_major = 102;

/// CBLAS numbers an option's letters consecutively from `first_code`.
struct OptionCodes {
  Word first_code;
  std::string_view letters;
};

constexpr OptionCodes get_cblas_codes(Parameter option) {
  switch (option) {
    case Parameter::uplo:
      return {121, "UL"};
    case Parameter::diag:
      return {131, "NU"};
    case Parameter::side:
      return {141, "LR"};
    default:
      return {111, "NTC"};
  }
}

/// Calls `visit` with the member of `call` that holds `parameter`.
template <class AnyCall, class Visitor>
constexpr void visit_member(AnyCall& call, Parameter parameter, const Visitor& visit) {
  // clang-format off
  switch (parameter) {
    using enum Parameter;
    case side:    return visit(call.side);
    case uplo:    return visit(call.uplo);
    case trans_a: return visit(call.trans_a);
    case trans_b: return visit(call.trans_b);
    case diag:    return visit(call.diag);
    case m:       return visit(call.m);
    case n:       return visit(call.n);
    case k:       return visit(call.k);
    case alpha:
    case real_alpha: return visit(call.alpha);
    case beta:
    case real_beta:  return visit(call.beta);
    case a:       return visit(call.a.start);
    case lda:     return visit(call.a.leading_dimension);
    case b:       return visit(call.b.start);
    case ldb:     return visit(call.b.leading_dimension);
    case c:       return visit(call.c.start);
    case ldc:     return visit(call.c.leading_dimension);
  }
  // clang-format on
}

/// Returns the memory representation of `scalar` in `precision`.
constexpr std::array<Word, 2> encode_scalar(Scalar scalar, Precision precision) {
  if (is_double(precision)) return __builtin_bit_cast(std::array<Word, 2>, scalar);
  const std::array parts{static_cast<float>(scalar.real), static_cast<float>(scalar.imaginary)};
  return {__builtin_bit_cast(Word, parts), 0};
}

/// Calls `function`, which implements `call.routine`. Integers are passed with 64 bits:
/// a library with 32-bit integers reads the low half, so the caller need not know the width.
inline void invoke(void* function, Convention convention, const BlasCall& call) {
  const Routine routine = call.routine;
  const bool is_cblas = convention == Convention::cblas;
  Frame frame{{cblas_column_major}};
  std::array<std::array<Word, 2>, max_parameters> values{};
  auto* value = values.data();

  const std::size_t integer_count =
      for_each_parameter(routine, convention, [&](Parameter parameter, ArgumentSlot slot) {
        visit_member(call, parameter, [&]<class Member>(const Member& member) {
          if constexpr (std::is_same_v<Member, Scalar>) {
            *value = encode_scalar(member, routine.precision);
          } else if constexpr (std::is_same_v<Member, Location>) {
            *value = {member.get_address()};
          } else if constexpr (std::is_enum_v<Member>) {
            const auto [first_code, letters] = get_cblas_codes(parameter);
            const auto letter = static_cast<char>(member);
            *value = {is_cblas ? first_code + letters.find(letter) : static_cast<Word>(letter)};
          } else {
            *value = {static_cast<Word>(member)};
          }
        });
        frame.words[slot.word] = slot.is_by_value ? (*value)[0] : reinterpret_cast<Word>(value);
        ++value;
      });
  frame.append_string_lengths(integer_count);
  call_with_frame(function, frame);
}

}  // namespace offramp
