// BLAS, LAPACK and FFTs on resident data.
#include <complex>
#include <numbers>
#include <random>
#include <span>

#include "fixture.hpp"

namespace offramp {
namespace {

using Math = OnEveryDevice;
using Complex = std::complex<double>;

constexpr int n = 37;
constexpr double tolerance = 1e-11;

std::vector<double> make_random_matrix(unsigned seed) {
  std::mt19937 random{seed};
  std::vector<double> matrix(std::size_t{n} * n);
  for (double& value : matrix) value = std::uniform_real_distribution{-1.0, 1.0}(random);
  return matrix;
}

std::vector<double> multiply_matrices(const std::vector<double>& a, const std::vector<double>& b) {
  std::vector<double> c(a.size());
  for (int i = 0; i < n * n; ++i) {
    for (int k = 0; k < n; ++k) c[i] += a[(i % n) + (k * n)] * b[k + (i / n * n)];
  }
  return c;
}

template <class Number>
double compute_mean_error(const std::vector<Number>& actual, const std::vector<Number>& expected) {
  double sum = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) sum += std::abs(actual[i] - expected.at(i));
  return sum / static_cast<double>(actual.size());
}

TEST_P(Math, GemmAndGesvChainOnResidentData) {
  const auto a = make_random_matrix(1);
  const auto x = make_random_matrix(2);
  const auto on_device = stream.map(a);
  const auto b = stream.allocate<double>(a.size());
  const auto kernels = get_report_counter(GetParam(), "kernels");
  stream.upload(on_device);
  stream.call(" DGEMM", 'n', "No", n, n, n, 1, on_device, n, in(x), n, 0.0, b, n);
  EXPECT_LT(compute_mean_error(read_buffer(stream, b), multiply_matrices(a, x)), tolerance);
  const auto solve = [&] {
    stream.call("dgesv", n, n, resident(a), n, stream.allocate<int>(n), b, n);
  };
  if (is_opencl()) {
    EXPECT_FAILS(OFFRAMP_UNSUPPORTED, "the device lacks", solve());
    return;
  }
  solve();
  EXPECT_LT(compute_mean_error(read_buffer(stream, b), x), tolerance);
  EXPECT_GE(get_report_counter(GetParam(), "kernels") - kernels, 2);
  EXPECT_NE(report().find("\"dgesv\""), std::string::npos);
}

TEST_P(Math, GemmWithZeroDepthScalesOutput) {
  std::vector c{1.0, 2.0};
  const std::vector unread{0.0};
  stream.call("dgemm", 'N', 'N', 2, 1, 0, 1.0, in(unread), 2, in(unread), 1, 3.0, inout(c), 2)
      .wait();
  EXPECT_EQ(c, (std::vector{3.0, 6.0}));
}

TEST_P(Math, SyevAndGesddReturnCorrectDecompositions) {
  if (is_opencl()) GTEST_SKIP() << "the opencl device has no LAPACK";
  auto a = make_random_matrix(3);
  for (int i = 0; i < n * n; ++i) a[i] = a[(i / n) + (i % n * n)];
  auto vectors = a;
  std::vector<double> values(n);
  stream.call("dsyev", 'V', 'L', n, inout(vectors), n, out(values)).wait();
  auto scaled = vectors;
  for (int i = 0; i < n * n; ++i) scaled[i] *= values[i / n];
  EXPECT_LT(compute_mean_error(multiply_matrices(a, vectors), scaled), tolerance);

  std::vector<double> singular(n);
  stream.call("dgesdd", 'N', n, n, in(a), n, out(singular), 0, 1, 0, 1).wait();
  EXPECT_NEAR(singular[0], std::max(-values.front(), values.back()), tolerance);
}

TEST_P(Math, NonzeroInfoIsReturnedOrRaisesError) {
  if (is_opencl()) GTEST_SKIP() << "the opencl device has no LAPACK";
  const std::vector<float> singular{1, 0, 5, -0.0F};
  const std::vector<float> b{1, 1};
  int info = -9;
  stream.call("strtrs", 'U', 'N', 'N', 2, 1, in(singular), 2, in(b), 2, out(std::span{&info, 1}))
      .wait();
  EXPECT_EQ(info, 2);
  EXPECT_FAILS(OFFRAMP_FAILED, "spotrf ended with info = 2",
               stream.call("spotrf", 'U', 2, in(singular), 2).wait());
}

TEST_P(Math, InvalidCallsAreRejectedBeforeSubmission) {
  const auto a = stream.allocate<double>(15);
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "not among", stream.call("daxpy"));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "takes 4 arguments, not 2", stream.call("dpotrf", 'L', 3));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "argument 3: the array has 15 elements",
               stream.call("dpotrf", 'L', 4, a, 4));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "invalid argument uplo='Q'",
               stream.call("dpotrf", 'Q', 3, a, 3));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "type is float64, not complex64",
               stream.call("cpotrf", 'L', 3, a, 3));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "reads 32 bytes",
               stream.fft(OFFRAMP_REAL_TO_COMPLEX, {4}, a, stream.allocate<Complex>(3)));
  stream.finish();
}

TEST_P(Math, FftMatchesDirectDft) {
  constexpr int rows = 6;
  constexpr int columns = 10;
  constexpr int points = rows * columns;
  auto real = make_random_matrix(4);
  real.resize(std::size_t{3} * points);
  const std::vector<Complex> input(real.begin(), real.end());
  std::vector<Complex> expected(input.size());
  std::vector<Complex> half_spectrum;
  for (int index = 0; index < 3 * points; ++index) {
    for (int i = 0; i < points; ++i) {
      const int row_turns = (index % points / columns) * (i / columns);
      const double turns =
          (1.0 * row_turns / rows) + (1.0 * (index % columns) * (i % columns) / columns);
      expected[index] +=
          input[(index / points * points) + i] * std::polar(1.0, -2 * std::numbers::pi * turns);
    }
    if (index % columns <= columns / 2) half_spectrum.push_back(expected[index]);
  }

  std::vector<Complex> actual(input.size());
  stream.fft(OFFRAMP_FORWARD, {rows, 1, columns}, in(input), out(actual)).wait();
  EXPECT_LT(compute_mean_error(actual, expected), tolerance);

  const auto spectrum = stream.allocate<Complex>(half_spectrum.size());
  const auto unaligned = stream.allocate<double>(real.size() + 1);
  std::vector<double> round_trip(real.size());
  stream.fft(OFFRAMP_REAL_TO_COMPLEX, {rows, columns}, in(real), spectrum);
  stream.fft(OFFRAMP_COMPLEX_TO_REAL, {rows, columns}, spectrum, unaligned.section(1, real.size()));
  stream.copy(round_trip, unaligned.section(1, real.size()));
  EXPECT_LT(compute_mean_error(read_buffer(stream, spectrum), half_spectrum), tolerance);
  for (double& value : round_trip) value /= points;
  EXPECT_LT(compute_mean_error(round_trip, real), tolerance);
}

RUN_ON_EVERY_DEVICE(Math);

}  // namespace
}  // namespace offramp
