// A filter whose output size is determined by the kernel, and a kernel that writes it to a file.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <offramp/offramp.hpp>
#include <vector>

using offramp::Span;

struct Peak {
  std::size_t position;
  double height;
};

OFFRAMP_KERNEL(find_peaks, offramp::Threads threads, Span<const double> x,
               offramp::Result<Peak> peaks) {
  for (const std::size_t i : threads.range(1, x.size() - 1)) {
    if (x[i] > x[i - 1] && x[i] > x[i + 1]) peaks.push_back({i, x[i]});
  }
}

OFFRAMP_KERNEL(save_peaks, offramp::Files files, const char* path, Span<const Peak> peaks,
               Span<int> error) {
  const int file = files.open(path, "w");
  for (const Peak& peak : peaks) files.print(file, "{} {:.6f}\n", peak.position, peak.height);
  error[0] = file < 0 ? -file : -files.close(file);
}

int main(int argc, char** argv) try {
  std::vector<double> signal(1'000'000);
  for (std::size_t i = 0; i < signal.size(); ++i)
    signal[i] = std::sin(0.001 * static_cast<double>(i));

  const offramp::Stream stream{offramp::device(argc > 1 ? argv[1] : "")};
  const auto field = stream.map(signal);
  stream.upload(field);
  const auto peaks = stream.launch(find_peaks, field, offramp::result<Peak>());
  const std::vector<Peak> found = peaks.get();

  int error[1];
  stream.launch(save_peaks, "peaks.txt", peaks.buffer(), offramp::out(error)).wait();
  std::printf("%zu peaks; peaks.txt: %s\n", found.size(), std::strerror(error[0]));
  return error[0];
} catch (const offramp::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
