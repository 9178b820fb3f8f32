// A routine's parameters, in order. Needs no libc.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace offramp {

inline constexpr std::size_t max_parameters = 24;

template <class Parameter>
class Signature {
 public:
  constexpr Signature(std::initializer_list<Parameter> parameters) : size_{parameters.size()} {
    std::ranges::copy(parameters, parameters_.begin());
    for (const Parameter parameter : parameters) parameter_mask_ |= get_bit(parameter);
  }

  constexpr const Parameter* begin() const { return parameters_.data(); }
  constexpr const Parameter* end() const { return begin() + size_; }
  constexpr bool has(Parameter parameter) const {
    return (parameter_mask_ & get_bit(parameter)) != 0;
  }

 private:
  static constexpr std::uint64_t get_bit(Parameter parameter) {
    return std::uint64_t{1} << static_cast<unsigned>(parameter);
  }

  std::array<Parameter, max_parameters> parameters_{};
  std::size_t size_;
  std::uint64_t parameter_mask_ = 0;
};

}  // namespace offramp
