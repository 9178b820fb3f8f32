/* fftw_lifecycle [N COUNT ITERATIONS]: creates and destroys plans or, with arguments, runs one
 * batch of COUNT transforms of size N. */
#include <fftw3.h>
#include <math.h>
#include <string.h>

#include "multiply.h"

static void run_batch(int n, int count, int iterations) {
  fftw_complex* data = fftw_alloc_complex((size_t)n * count);
  fftw_plan plan = fftw_plan_many_dft(1, &n, count, data, nullptr, 1, n, data, nullptr, 1, n,
                                      FFTW_FORWARD, FFTW_ESTIMATE);
  while (iterations-- > 0) {
    memset(data, 0, sizeof *data * n * count);
    for (size_t i = 0; i < (size_t)count; ++i) data[i * n][0] = (double)i;
    fftw_execute(plan);
    for (size_t i = 0; i < (size_t)count; ++i) REQUIRE(fabs(data[i * n + n - 1][0] - i) < 1e-6);
  }
}

/* A cosine transform, whose plan may reuse the address of a plan that was just destroyed. */
static void run_cosine_transform(double* data) {
  fftw_plan plan = fftw_plan_r2r_1d(16, data, data, FFTW_REDFT10, FFTW_ESTIMATE);
  for (int i = 0; i < 16; ++i) data[i] = 1;
  fftw_execute(plan);
  REQUIRE(fabs(data[0] - 32) < 1e-12);
  fftw_destroy_plan(plan);
}

int main(int argc, char** argv) {
  if (argc == 4) {
    run_batch(atoi(argv[1]), atoi(argv[2]), atoi(argv[3]));
    return 0;
  }
  fftw_complex* data = fftw_alloc_complex(16);
  fftw_destroy_plan(fftw_plan_dft_1d(16, data, data, FFTW_FORWARD, FFTW_MEASURE));
  char* wisdom = fftw_export_wisdom_to_string();
  fftw_cleanup();
  REQUIRE(fftw_plan_dft_1d(16, data, data, FFTW_FORWARD, FFTW_WISDOM_ONLY) == nullptr);
  REQUIRE(fftw_import_wisdom_from_string(wisdom));
  for (int iteration = 0; iteration < 3; ++iteration) {
    for (int i = 0; i < 16; ++i) data[i][0] = data[i][1] = 1;
    fftw_plan plan = fftw_plan_dft_1d(16, data, data, FFTW_FORWARD, FFTW_WISDOM_ONLY);
    REQUIRE(plan != nullptr && data[15][1] == 1);
    if (iteration == 2) data[3][0] = NAN;
    fftw_execute(plan);
    REQUIRE(iteration == 2 ? isnan(data[0][0]) : data[0][0] == 16);
    fftw_destroy_plan(plan);
    run_cosine_transform(data[0]);
  }
  return 0;
}
