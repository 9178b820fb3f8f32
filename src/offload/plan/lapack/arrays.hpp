// Accesses the arrays of a LAPACK call in host memory.
#pragma once

#include <cstdint>
#include <vector>

#include "calls/lapack_call.hpp"
#include "offload/plan/host_matrix.hpp"

namespace offramp {

/// `array` must hold floating-point values.
inline HostMatrix get_host_matrix(const LapackCall& call, Argument array, Shape shape) {
  return {call[array], shape, call.get_precision(array)};
}

inline std::int64_t get_integer(const LapackCall& call, Argument array, std::int64_t index) {
  const std::byte* data = call[array].start.get_pointer();
  return call.is_ilp64 ? reinterpret_cast<const std::int64_t*>(data)[index]
                       : reinterpret_cast<const std::int32_t*>(data)[index];
}

inline void set_integer(const LapackCall& call, Argument array, std::int64_t index,
                        std::int64_t value) {
  std::byte* data = call[array].start.get_pointer();
  if (call.is_ilp64) {
    reinterpret_cast<std::int64_t*>(data)[index] = value;
  } else {
    reinterpret_cast<std::int32_t*>(data)[index] = static_cast<std::int32_t>(value);
  }
}

/// Returns the first `count` real numbers of `array`.
inline std::vector<double> read_reals(const LapackCall& call, Argument array, std::int64_t count) {
  const std::byte* data = call[array].start.get_pointer();
  const auto* doubles = reinterpret_cast<const double*>(data);
  const auto* floats = reinterpret_cast<const float*>(data);
  return is_double(call.routine.precision) ? std::vector<double>(doubles, doubles + count)
                                           : std::vector<double>(floats, floats + count);
}

inline std::vector<std::int64_t> read_integers(const LapackCall& call, Argument array,
                                               std::int64_t count) {
  std::vector<std::int64_t> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = get_integer(call, array, i);
  return values;
}

}  // namespace offramp
