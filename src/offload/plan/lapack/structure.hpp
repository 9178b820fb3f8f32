// Detects zero patterns for which the reduction to tridiagonal or bidiagonal form is nearly exact.
// QR iteration then resolves tiny vector components and values; divide and conquer does not.
#pragma once

#include <cstdint>
#include <functional>

#include "calls/blas_call.hpp"

namespace offramp {

/// Whether a matrix is numerically banded, triangular or decoupled. A triangle represents a
/// Hermitian matrix. For a dense matrix, this reads one element of each row and column.
bool has_negligible_corner(Shape shape,
                           const std::function<bool(std::int64_t, std::int64_t)>& is_significant);

}  // namespace offramp
