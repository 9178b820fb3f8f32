// The launch rows' cases as OpenMP target regions.
#include <stdlib.h>
#include <string.h>

#include "serve_requests.h"

enum { array_count = 10000, length = 64 };
static double arrays[array_count][length];

static void launch_mapped(long i, long live_count) {
  double* selected[8];
  for (long index = 0; index < 8; ++index)
    selected[index] = arrays[((i * 37) + (index * live_count / 8)) % live_count];
  double *a = selected[0], *b = selected[1], *c = selected[2], *d = selected[3], *e = selected[4],
         *f = selected[5], *g = selected[6], *h = selected[7];
#pragma omp target map(alloc : a[ : length], b[ : length], c[ : length], d[ : length], \
                           e[ : length], f[ : length], g[ : length], h[ : length])
  a[0] = b[0] + c[0] + d[0] + e[0] + f[0] + g[0] + h[0];
}

// Runs the same loop on the device or on the host.
static void run_triad(long count, int on_device) {
  enum { size = 1 << 25 };
  static double* x = NULL;
  if (x == NULL) {
    x = malloc(sizeof(double[3 * size]));
    for (long i = 0; i < 3L * size; ++i) x[i] = 1;
#pragma omp target enter data map(to : x[ : 3 * size])
  }
  double* data = x;
  for (long round = 0; round < count; ++round) {
    if (on_device) {
#pragma omp target teams distribute parallel for map(alloc : data[ : 3 * size])
      for (long i = 0; i < size; ++i) data[i] = data[size + i] + (3 * data[(2L * size) + i]);
    } else {
#pragma omp parallel for
      for (long i = 0; i < size; ++i) data[i] = data[size + i] + (3 * data[(2L * size) + i]);
    }
  }
}

static void run_case(const char* name, long count) {
  static int mapped_count = 0;
  if (strstr(name, "triad") != NULL) {
    run_triad(count, strcmp(name, "device-triad") == 0);
  } else if (strcmp(name, "mapped") == 0 || strcmp(name, "resident") == 0) {
    const long live_count = strcmp(name, "mapped") == 0 ? array_count : 8;
    for (; mapped_count < live_count; ++mapped_count) {
      double* array = arrays[mapped_count];
#pragma omp target enter data map(to : array[ : length])
    }
    for (long i = 0; i < count; ++i) launch_mapped(i, live_count);
  } else if (strcmp(name, "queued") == 0) {
    for (long i = 0; i < count; ++i) {
#pragma omp target nowait
      {
      }
    }
#pragma omp taskwait
  } else {
    for (long i = 0; i < count; ++i) {
#pragma omp target
      {
      }
    }
  }
}

int main(void) {
  int shared[1] = {0};  // unchanged if the device has separate memory
#pragma omp target map(to : shared)
  shared[0] = 1;
  if (shared[0] == 0) serve_requests(run_case);
  return shared[0];
}
