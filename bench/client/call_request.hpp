// The request that a benchmark row sends to offramp-bench-client.
#pragma once

#include <cstdint>
#include <optional>

#include "calls/blas_call.hpp"
#include "calls/lapack_call.hpp"
#include "calls/symbol_mangling.hpp"

namespace offramp::bench {

/// A complex transform of size n in each dimension.
struct FftRequest {
  int n;
  int rank;
  bool in_place;

  bool operator==(const FftRequest&) const = default;
};

/// Sent on the client's standard input. The reply is a double: seconds per call.
struct CallRequest {
  BlasCall blas;  ///< without matrices: the client allocates them
  Convention convention = Convention::fortran;
  std::int64_t repeat_count = 1;
  bool keeps_inputs = false;         ///< otherwise A and B change before each call
  std::optional<FftRequest> fft;     ///< if set, replaces `blas`
  std::optional<LapackCall> lapack;  ///< if set, replaces `blas`
};

}  // namespace offramp::bench
