// Type codes, with which the runtime checks and converts arguments.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "../offramp.h"

namespace offramp::detail {

template <class Value>
constexpr std::int32_t get_type_code() {
  using Plain = std::remove_cv_t<Value>;
  constexpr auto bytes = static_cast<std::int32_t>(sizeof(Plain));
  if (std::is_same_v<Plain, bool>) return OFFRAMP_TYPE('b', bytes);
  if (std::is_integral_v<Plain>) return OFFRAMP_TYPE(std::is_signed_v<Plain> ? 'i' : 'u', bytes);
  if (std::is_same_v<Plain, float> || std::is_same_v<Plain, double>) {
    return OFFRAMP_TYPE('f', bytes);
  }
  const bool is_complex =
      std::is_same_v<Plain, std::complex<float>> || std::is_same_v<Plain, std::complex<double>>;
  return is_complex ? OFFRAMP_TYPE('c', bytes) : 0;
}

}  // namespace offramp::detail
