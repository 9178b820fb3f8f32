// Benchmark cases of the API rows. Each does its setup and returns a timing function.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <offramp/offramp.hpp>
#include <string>

namespace bench {

using Timer = std::function<double()>;
using Cases = std::map<std::string, std::function<Timer(const offramp::Stream&, std::size_t size)>>;

Cases make_transfer_cases();
Cases make_launch_cases();

template <class Work>
double measure_seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace bench
