/* One dgemm whose result is checked. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                          \
  do {                                                                              \
    if (!(condition)) {                                                             \
      fprintf(stderr, "%s:%d: check failed: %s\n", __FILE__, __LINE__, #condition); \
      exit(99);                                                                     \
    }                                                                               \
  } while (0)

typedef void Dgemm(const char*, const char*, const int*, const int*, const int*, const double*,
                   const double*, const int*, const double*, const int*, const double*, double*,
                   const int*, size_t, size_t);

/* C += A B on small integers. The check detects any tile that is repeated or skipped. */
static inline void multiply(Dgemm* dgemm, int n) {
  const size_t count = (size_t)n * n;
  double* a = malloc(3 * count * sizeof *a);
  REQUIRE(a != NULL);
  double* b = a + count;
  double* c = b + count;
  for (size_t i = 0; i < count; ++i) {
    a[i] = (double)(i % n % 7 + 1);
    b[i] = (double)(i / n % 5 + 1);
    c[i] = 1;
  }
  const double one = 1;
  dgemm("n", "N", &n, &n, &n, &one, a, &n, b, &n, &one, c, &n, 1, 1);
  for (size_t i = 0; i < count; ++i) REQUIRE(c[i] == 1 + n * a[i] * b[i]);
  free(a);
}
