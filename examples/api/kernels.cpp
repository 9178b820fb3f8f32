// A library of kernels, which outliers.c and residuals.f90 launch by name.
#include <offramp/kernel.hpp>

OFFRAMP_KERNEL(find_outliers, offramp::Threads threads, offramp::Span<const double> x, double limit,
               offramp::Result<double> found) {
  for (const std::size_t i : threads.range(x.size())) {
    if (x[i] > limit || x[i] < -limit) found.push_back(x[i]);
  }
}
