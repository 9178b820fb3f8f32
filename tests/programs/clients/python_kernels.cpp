// Kernels for the Python package's tests.
#include <unistd.h>

#include <offramp/kernel.hpp>

using offramp::Span;

struct Peak {
  std::int64_t position;
  double height;
};

OFFRAMP_KERNEL(axpy, offramp::Threads threads, double a, Span<const double> x, Span<double> y) {
  for (const std::size_t i : threads.range(x.size())) y[i] += a * x[i];
}

OFFRAMP_KERNEL(find_peaks, Span<const double> x, offramp::Result<Peak> peaks, Peak threshold,
               offramp::Result<std::int32_t> other_indices) {
  for (std::int32_t i = 0; i < static_cast<std::int32_t>(x.size()); ++i) {
    x[i] > threshold.height ? peaks.push_back({i, x[i]}) : other_indices.push_back(i);
  }
}

OFFRAMP_KERNEL(wait_for_file, const char* path) {
  while (::access(path, F_OK) != 0) ::usleep(1000);
}

OFFRAMP_KERNEL(crash) { __builtin_trap(); }
