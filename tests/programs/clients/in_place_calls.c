/* Calls that overwrite their inputs. The checks detect any tile that is repeated or skipped. */
#include <fftw3.h>
#include <math.h>
#include <poll.h>

#include "multiply.h"

Dgemm dgemm_;
void dtrsm_(const char*, const char*, const char*, const char*, const int*, const int*,
            const double*, const double*, const int*, double*, const int*);
void dgesv_(const int*, const int*, double*, const int*, int*, double*, const int*, int*);
void dsyev_(const char*, const char*, const int*, double*, const int*, double*, double*, const int*,
            int*);

enum { size = 24, count = 200 };
static const int n = size;
static double a[size * size];
static double b[size * size];

/* A is 2 on the diagonal and 1 beside it. B = A (or its lower triangle) * all-ones matrix. */
static void fill_operands(int is_lower_triangular) {
  for (int i = 0; i < n * n; ++i) {
    const int row = i % n;
    const int distance = abs(row - i / n);
    a[i] = distance < 2 ? 2 - distance : 0;
    b[i] = 2 + (row > 0) + (!is_lower_triangular && row < n - 1);
  }
}

static void expect_b_equals(double value) {
  for (int i = 0; i < n * n; ++i) REQUIRE(fabs(b[i] - value) < 1e-10);
}

static void check_solvers(void) {
  const double three = 3;
  fill_operands(1);
  dtrsm_("L", "L", "N", "N", &n, &n, &three, a, &n, b, &n);
  expect_b_equals(3);

  int pivots[size];
  int info = -1;
  fill_operands(0);
  dgesv_(&n, &n, a, &n, pivots, b, &n, &info);
  REQUIRE(info == 0);
  expect_b_equals(1);
}

static void check_eigensolver(void) {
  double values[size];
  const int lwork = size * size;
  int info = -1;
  /* The inverse of the second difference: dense, so that a GPU's algorithm may replace dsyev's. */
  for (int j = 1; j <= n; ++j) {
    for (int i = 1; i <= j; ++i) a[(j - 1) * n + i - 1] = i * (n + 1.0 - j) / (n + 1);
  }
  dsyev_("V", "U", &n, a, &n, values, b, &lwork, &info);
  for (int i = 0; i < n; ++i) {
    const double angle = M_PI * (n - i) / (n + 1);
    REQUIRE(info == 0 && fabs(values[i] - 1 / (2 - 2 * cos(angle))) < 1e-12);
    REQUIRE(fabs(fabs(a[i * n]) - sqrt(2.0 / (n + 1)) * sin(angle)) < 1e-10);
  }
}

static void check_fft(void) {
  static fftw_complex data[size * count];
  fftw_plan plan = fftw_plan_many_dft(1, &n, count, data, nullptr, 1, n, data, nullptr, 1, n,
                                      FFTW_FORWARD, FFTW_ESTIMATE);
  for (int i = 0; i < n * count; ++i) data[i][0] = data[i][1] = 1;
  fftw_execute(plan);
  for (int i = 0; i < n * count; ++i) REQUIRE(fabs(data[i][0] - (i % n == 0 ? n : 0)) < 1e-12);
  fftw_destroy_plan(plan);
}

/* in_place_calls [ITERATIONS [wait]]: with `wait`, iterations count only after EOF on stdin. */
int main(int argc, char** argv) {
  for (int iterations = argc > 1 ? atoi(argv[1]) : 1; iterations > 0;) {
    if (argc < 3 || poll(&(struct pollfd){.events = POLLIN}, 1, 0) == 1) --iterations;
    multiply(dgemm_, n);
    check_solvers();
    check_eigensolver();
    check_fft();
  }
  return 0;
}
