// The launch rows' cases as Intel's pragmas.
#include <string.h>

#include "serve_requests.h"

static void run_case(const char* name, long count) {
  static double arrays[2][64];
  double *x = arrays[0], *y = arrays[1], factor = 2, sum = 0;
  if (strcmp(name, "empty") == 0) {
    for (long i = 0; i < count; ++i) {
#pragma offload target(mic:0)
      {}
    }
    return;
  }
#pragma offload_transfer target(mic:0) in(x, y : length(64) free_if(0))
  for (long i = 0; i < count; ++i) {
#pragma offload target(mic:0) nocopy(x, y) in(factor)
    sum += y[0] = factor * x[0];
  }
#pragma offload_transfer target(mic:0) nocopy(x, y : free_if(1))
}

int main(void) { serve_requests(run_case); }
