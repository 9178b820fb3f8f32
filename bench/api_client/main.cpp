// Public API client: offramp-bench-api DEVICE. Prints seconds for each input line "CASE SIZE".
#include <iostream>

#include "cases.hpp"

int main(int argc, char** argv) try {
  const offramp::Stream stream{offramp::device(argc > 1 ? argv[1] : "")};
  bench::Cases cases = bench::make_transfer_cases();
  cases.merge(bench::make_launch_cases());
  std::map<std::pair<std::string, std::size_t>, bench::Timer> timers;
  std::cout << "ready\n";  // std::cin is tied to std::cout, so the next read flushes
  std::string name;
  for (std::size_t size = 0; std::cin >> name >> size;) {
    bench::Timer& timer = timers[{name, size}];
    if (!timer) timer = cases.at(name)(stream, size);
    std::cout << timer() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
