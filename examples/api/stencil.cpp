// Heat diffusion on a plate that is resident on the device. Only one column is downloaded.
#include <cstdio>
#include <offramp/offramp.hpp>
#include <vector>

using offramp::Span;

int main(int argc, char** argv) try {
  constexpr std::size_t n = 129;
  constexpr double rate = 0.25;
  std::vector<double> plate(n * n);
  plate[n * n / 2] = 1;

  const offramp::Stream stream{offramp::device(argc > 1 ? argv[1] : "")};
  const offramp::Buffer current = stream.map(plate);
  const offramp::Buffer next = stream.allocate<double>(plate.size());
  stream.upload(current);
  stream.copy(next, current);

  const auto step =
      OFFRAMP_LAMBDA((offramp::Threads threads, Span<const double> u, Span<double> v) {
        for (const std::size_t i : threads.range(n, n * (n - 1))) {
          v[i] = u[i] + (rate * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] - (4 * u[i])));
        }
      });
  for (int pair = 0; pair < 25; ++pair) {
    stream.launch(step, current, next);
    stream.launch(step, next, current);
  }
  stream.download(current.block(n / 2, {.length = 1, .lines = n, .line_stride = n})).wait();
  std::printf("after 50 steps the center value is %.6f\n", plate[n * n / 2]);
} catch (const offramp::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
