// A BLAS, LAPACK or FFT call, and the functions that apply to all three.
#pragma once

#include <string>
#include <variant>

#include "calls/blas_call.hpp"
#include "calls/fft_call.hpp"
#include "calls/lapack_call.hpp"

namespace offramp {

using MathCall = std::variant<BlasCall, LapackCall, FftCall>;

/// For std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

inline Routine get_routine(const MathCall& call) {
  return std::visit(Overloaded{[](const FftCall&) { return fft_routine; },
                               [](const auto& other) { return other.routine; }},
                    call);
}

/// Returns the routine and its sizes, for messages.
std::string describe_call(const MathCall& call);

/// Whether `call` returns eigenvectors, singular vectors, or eigenvalues in no defined order. Two
/// libraries' results then differ by more than rounding.
bool returns_vectors(const MathCall& call);

struct TransferBytes {
  double upload = 0;
  double download = 0;
};

/// Counts each element that the call reads or writes once.
TransferBytes count_transfer_bytes(const MathCall& call);

/// Returns a call of `routine` on contiguous n by n matrices at `start`.
BlasCall make_square_call(Routine routine, std::int64_t n, Location start);

/// Returns a call with the options of `pattern`, n for every size, and no arrays.
LapackCall make_square_call(const LapackCall& pattern, std::int64_t n);

/// Applies `make_square_call` to any call. An FFT becomes an in-place complex n by n transform.
MathCall resize_call(const MathCall& pattern, std::int64_t n);

}  // namespace offramp
