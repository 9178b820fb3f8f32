// Double buffering: one chunk is transferred while the other is processed, so the data can be
// far larger than the device's memory.
#include <array>
#include <cstdio>
#include <numeric>
#include <offramp/offramp.hpp>
#include <vector>

OFFRAMP_KERNEL(square, offramp::Threads threads, offramp::Span<double> x) {
  for (const std::size_t i : threads.range(x.size())) x[i] *= x[i];
}

int main(int argc, char** argv) try {
  constexpr std::size_t chunk = 1 << 19;
  std::vector<double> data(16 * chunk);
  std::iota(data.begin(), data.end(), 0.0);

  const offramp::Device device = offramp::device(argc > 1 ? argv[1] : "");
  const std::array streams{offramp::Stream{device}, offramp::Stream{device}};
  const std::array buffers{device.allocate<double>(chunk), device.allocate<double>(chunk)};
  for (std::size_t first = 0; first < data.size(); first += chunk) {
    const std::size_t slot = first / chunk % 2;
    const offramp::View part = offramp::view(data).section(first, chunk);
    streams[slot].copy(buffers[slot], part);  // all three calls are asynchronous
    streams[slot].launch(square, buffers[slot]);
    streams[slot].copy(part, buffers[slot]);
  }
  for (const offramp::Stream& stream : streams) stream.finish();
  std::printf("%zu squared is %.0f\n", data.size() - 1, data.back());
} catch (const offramp::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
