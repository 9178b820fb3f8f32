// Generates a random level-3 call and verifies its result against the definition.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <complex>
#include <random>
#include <vector>

#include "calls/blas_call.hpp"

namespace offramp {

using ExactValue = std::complex<long double>;

ExactValue get_element(const BlasCall& call, Operand operand, std::int64_t row,
                       std::int64_t column);
void set_element(const BlasCall& call, Operand operand, std::int64_t row, std::int64_t column,
                 ExactValue value);

/// Everything that the routine must not read is NaN: padding, the other triangle, a unit
/// diagonal, and C when beta is 0.
class Problem {
 public:
  /// Random options, scalars and padding, and sizes from 1 to `max_size`.
  Problem(Routine routine, std::int64_t max_size, std::mt19937& random);

  /// The options, sizes and scalars of `call`, with random padding.
  Problem(const BlasCall& call, std::mt19937& random);

  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  BlasCall& get_call() { return call_; }
  const std::vector<std::byte>& get_output_bytes() const { return storage_[2]; }

  /// Saves the current inputs for `verify_result`.
  void snapshot_inputs();

  /// Checks that each element of C is within its error bound, and all other bytes are unchanged.
  testing::AssertionResult verify_result() const;

 private:
  BlasCall call_;
  std::array<std::vector<std::byte>, 3> storage_;
  std::array<std::vector<std::byte>, 3> snapshot_;
};

}  // namespace offramp
