/* large_system N: solves and checks a system that needs pivoting. Prints its peak memory. */
#include <math.h>

#include "multiply.h"

void dgesv_(const int*, const int*, double*, const int*, int*, double*, const int*, int*);

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const int n = atoi(argv[1]);
  const int one = 1;
  double* a = malloc(sizeof(double) * n * n);
  double* b = calloc(n, sizeof(double));
  int* pivots = malloc(sizeof(int) * n);
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < n; ++i) {
      a[i + j * n] = i + j == n - 1 ? n : drand48() - 0.5;
      b[i] += a[i + j * n] * j;
    }
  }

  int info = -1;
  dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
  REQUIRE(info == 0);
  for (int i = 0; i < n; ++i) REQUIRE(fabs(b[i] - i) < 1e-9);

  /* getrusage would count the memory used before exec. */
  FILE* status = fopen("/proc/self/status", "r");
  long kib = 0;
  for (char line[256]; fgets(line, sizeof line, status);) sscanf(line, "VmHWM: %ld", &kib);
  REQUIRE(kib > 0);
  printf("%ld\n", kib * 1024);
  return 0;
}
