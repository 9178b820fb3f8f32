// Encodes a `LapackCall` as arguments, and calls a library's routine. Needs no libc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "calls/encode.hpp"
#include "calls/lapack_call.hpp"

namespace offramp {

inline constexpr Word lapacke_column_major = 102;

/// Calls `visit(argument, word)` with each argument's word in a frame, and returns the number of
/// integer words. LAPACKE starts with the layout, passes scalars by value and returns `info`.
template <class Visitor>
constexpr std::size_t for_each_argument(Routine routine, Convention convention,
                                        const Visitor& visit) {
  std::size_t integer_count = is_lapacke(convention) ? 1 : 0;
  std::size_t vector_count = 0;
  for (const Argument argument : routine.get_lapack_row().signature) {
    const bool is_workspace = (argument >= Argument::work && argument <= Argument::iwork) ||
                              (argument >= Argument::lwork && argument <= Argument::liwork);
    if (!has_argument(routine, argument) ||
        (is_lapacke(convention) && argument == Argument::info) ||
        (convention == Convention::lapacke && is_workspace)) {
      continue;
    }
    visit(argument, is_lapacke(convention) && argument >= Argument::vl
                        ? Frame::first_vector + vector_count++
                        : Frame::get_integer_word(integer_count++));
  }
  return integer_count;
}

/// Calls `visit` with the member of `call` that holds `argument`.
template <class AnyCall, class Visitor>
constexpr void visit_member(AnyCall& call, Argument argument, const Visitor& visit) {
  // clang-format off
  switch (argument) {
    using enum Argument;
    case lda:    return visit(call[a].leading_dimension);
    case ldb:    return visit(call[b].leading_dimension);
    case ldz:    return visit(call[z].leading_dimension);
    case ldvt:   return visit(call[vt].leading_dimension);
    case jobz:   return visit(call.jobz);
    case jobu:   return visit(call.jobu);
    case jobvt:  return visit(call.jobvt);
    case range:  return visit(call.range);
    case uplo:   return visit(call.uplo);
    case trans:  return visit(call.trans);
    case diag:   return visit(call.diag);
    case side:   return visit(call.side);
    case balanc: return visit(call.balanc);
    case sense:  return visit(call.sense);
    case itype:  return visit(call.itype);
    case m:      return visit(call.m);
    case n:      return visit(call.n);
    case k:      return visit(call.k);
    case nrhs:   return visit(call.nrhs);
    case il:     return visit(call.il);
    case iu:     return visit(call.iu);
    case lwork:  return visit(call.lwork);
    case lrwork: return visit(call.lrwork);
    case liwork: return visit(call.liwork);
    case vl:     return visit(call.vl);
    case vu:     return visit(call.vu);
    case abstol: return visit(call.abstol);
    case rcond:  return visit(call.rcond);
    default:     return visit(call[argument].start);
  }
  // clang-format on
}

/// Scalars are passed with 64 bits, which works for both LP64 and ILP64 libraries.
inline void invoke(void* function, const LapackCall& call,
                   Convention convention = Convention::fortran) {
  Frame frame{{lapacke_column_major}};
  std::array<Word, max_parameters> values{};
  Word* value = values.data();
  frame.append_string_lengths(
      for_each_argument(call.routine, convention, [&](Argument argument, std::size_t word) {
        visit_member(call, argument, [&]<class Member>(const Member& member) {
          if constexpr (std::is_same_v<Member, Location>) {
            frame.words[word] = member.get_address();
          } else {
            if constexpr (std::is_same_v<Member, double>) {
              *value = encode_scalar({member}, call.routine.precision)[0];
            } else {
              *value = static_cast<std::make_unsigned_t<Member>>(member);
            }
            frame.words[word] = is_lapacke(convention) ? *value : reinterpret_cast<Word>(value);
            ++value;
          }
        });
      }));
  call_with_frame(function, frame);
}

/// Makes a valid call of size 0, and returns the 64 bits at `info`, which are initially all ones.
inline Word invoke_empty(void* function, Routine routine,
                         Convention convention = Convention::fortran) {
  // gelsd requires hundreds of workspace elements even at size 0, but writes only the first.
  constexpr std::int64_t workspace_size = 1 << 16;
  std::array<Word, 16> scratch{};
  Word info = ~Word{0};
  LapackCall call{.routine = routine,
                  .lwork = workspace_size,
                  .lrwork = workspace_size,
                  .liwork = workspace_size};
  for (Matrix& array : call.arrays) array.start = Location::from_pointer(scratch.data());
  call[Argument::info].start = Location::from_pointer(&info);
  invoke(function, call, convention);
  return info;
}

}  // namespace offramp
