#include "calls/decode.hpp"

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "calls/encode.hpp"
#include "calls/lapack_encode.hpp"

namespace offramp {
namespace {

template <class Value>
Value read_value(const void* source, std::size_t index = 0) {
  Value value;
  std::memcpy(&value, static_cast<const Value*>(source) + index, sizeof value);
  return value;
}

template <class Real>
Scalar read_scalar(const void* source, bool is_real) {
  return {read_value<Real>(source), is_real ? 0 : read_value<Real>(source, 1)};
}

char read_letter(const void* source) {
  const char letter = read_value<char>(source);
  return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
}

std::int64_t read_integer(const void* source, bool is_ilp64) {
  return is_ilp64 ? read_value<std::int64_t>(source) : read_value<std::int32_t>(source);
}

char read_option(const void* source, Parameter option, Convention convention) {
  if (convention == Convention::fortran) {
    return read_letter(source);
  }
  const auto [first_code, letters] = get_cblas_codes(option);
  const Word index = read_value<std::uint32_t>(source) - first_code;
  return index < letters.size() ? letters[index] : '?';
}

// A row-major matrix is its transpose in column-major terms, so transpose the whole equation.
void transpose_equation(BlasCall& call) {
  const Form form = call.get_form();
  if (form == Form::general) {
    std::swap(call.a, call.b);
    std::swap(call.trans_a, call.trans_b);
  } else {
    call.uplo = flip_triangle(call.uplo);
  }
  if (form == Form::rank_update) {
    const bool is_hermitian = call.routine.get_blas_row().is_hermitian;
    const Transpose transposed = is_hermitian ? Transpose::conjugate : Transpose::transpose;
    call.trans_a = call.trans_a == Transpose::none ? transposed : Transpose::none;
    if (is_hermitian) call.alpha.imaginary = -call.alpha.imaginary;
  } else {
    std::swap(call.m, call.n);
    call.side = call.side == Side::left ? Side::right : Side::left;
  }
}

// At level 2 only A is transposed. Its plain conjugate is applied by conjugating all the rest.
void transpose_matrix(BlasCall& call) {
  if (call.get_form() == Form::general) std::swap(call.m, call.n);
  call.uplo = flip_triangle(call.uplo);
  if (call.routine.get_blas_row().is_hermitian || call.trans_a == Transpose::conjugate) {
    call.vector_transform.conjugates = true;
    call.alpha.imaginary = -call.alpha.imaginary;
    call.beta.imaginary = -call.beta.imaginary;
  }
  if (call.get_form() != Form::symmetric)
    call.trans_a = call.trans_a == Transpose::none ? Transpose::transpose : Transpose::none;
}

bool remove_sign(std::int64_t& increment) {
  const bool is_negative = increment < 0 && increment > std::numeric_limits<std::int64_t>::min();
  if (is_negative) increment = -increment;
  return is_negative;
}

std::optional<BlasCall> decode_blas(Routine routine, Convention convention, bool is_ilp64,
                                    const Word* words) {
  BlasCall call{.routine = routine};
  for_each_parameter(routine, convention, [&](Parameter parameter, ArgumentSlot slot) {
    const void* source =
        slot.is_by_value ? &words[slot.word] : reinterpret_cast<void*>(words[slot.word]);
    visit_member(call, parameter, [&]<class Member>(Member& member) {
      if constexpr (std::is_same_v<Member, Scalar>) {
        const bool is_real = is_real_scalar(parameter, routine.precision);
        member = is_double(routine.precision) ? read_scalar<double>(source, is_real)
                                              : read_scalar<float>(source, is_real);
      } else if constexpr (std::is_same_v<Member, Location>) {
        member = {.offset = read_value<Word>(source)};
      } else if constexpr (std::is_enum_v<Member>) {
        member = static_cast<Member>(read_option(source, parameter, convention));
      } else {
        member = read_integer(source, is_ilp64);
      }
    });
  });

  if (convention == Convention::cblas) {
    const Word layout = read_value<std::uint32_t>(words);
    if (layout != cblas_column_major) {
      // Transposing would turn an invalid option into a valid one.
      if (layout != cblas_row_major || !has_valid_options(call)) return std::nullopt;
      routine.is_level2() ? transpose_matrix(call) : transpose_equation(call);
    }
  }
  if (routine.is_level2()) {
    call.vector_transform.reverses_b = remove_sign(call.b.leading_dimension);
    call.vector_transform.reverses_c = remove_sign(call.c.leading_dimension);
  }
  if (!is_valid(call)) return std::nullopt;
  return call;
}

LapackCall decode_lapack(Routine routine, Convention convention, bool is_ilp64, const Word* words) {
  LapackCall call{.routine = routine, .is_ilp64 = is_ilp64};
  if (convention == Convention::lapacke)
    call.lwork = call.lrwork = call.liwork = std::numeric_limits<std::int32_t>::max();
  for_each_argument(routine, convention, [&](Argument argument, std::size_t word) {
    // Bounds that `range` does not use may be invalid pointers. `range` is decoded before them.
    if ((argument == Argument::vl || argument == Argument::vu) && call.range != 'V') return;
    if ((argument == Argument::il || argument == Argument::iu) && call.range != 'I') return;
    const bool is_by_value = is_lapacke(convention) && argument >= Argument::lda;
    const void* source = is_by_value ? &words[word] : reinterpret_cast<void*>(words[word]);
    visit_member(call, argument, [&]<class Member>(Member& member) {
      if constexpr (std::is_same_v<Member, char>) {
        member = read_letter(source);
      } else if constexpr (std::is_same_v<Member, double>) {
        member =
            is_double(routine.precision) ? read_value<double>(source) : read_value<float>(source);
      } else if constexpr (std::is_same_v<Member, Location>) {
        member = Location::from_pointer(source);
      } else {
        member = read_integer(source, is_ilp64);
      }
    });
  });
  return call;
}

}  // namespace

std::expected<MathCall, SkipReason> decode_call(Routine routine, Convention convention,
                                                bool is_ilp64, Word* words, const FftCall* fft) {
  using enum SkipReason;
  if (fft != nullptr) {
    if (!fft->is_supported) return std::unexpected{unsupported};
    return *fft;
  }
  if (routine.is_blas()) {
    const std::optional<BlasCall> call = decode_blas(routine, convention, is_ilp64, words);
    if (!call) return std::unexpected{invalid_arguments};
    if (is_trivial(*call)) return std::unexpected{nothing_to_do};
    if (offramp::output_overlaps_input(*call)) return std::unexpected{output_overlaps_input};
    return *call;
  }
  if (is_lapacke(convention) && read_value<std::uint32_t>(words) != lapacke_column_major)
    return std::unexpected{row_major};
  LapackCall call = decode_lapack(routine, convention, is_ilp64, words);
  if (is_lapacke(convention))
    call[Argument::info].start = Location::from_pointer(&words[Frame::result]);
  if (!is_valid(call)) return std::unexpected{invalid_arguments};
  if (is_workspace_query(call)) return std::unexpected{workspace_query};
  if (is_trivial(call)) return std::unexpected{nothing_to_do};
  return call;
}

}  // namespace offramp
