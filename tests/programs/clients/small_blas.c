/* A BLAS of one routine, dgemm without transposes, under the name NAME with integers INTEGER. */
#include <stddef.h>

#ifndef NAME
#define NAME dgemm_
#endif
#ifndef INTEGER
#define INTEGER int
#endif

long host_products;    /* calls with m > 0 and alpha != 0 */
size_t hidden_lengths; /* sum of the last call's two string lengths */

static void compute_product(long m, long n, long k, double alpha, const double* a, long lda,
                            const double* b, long ldb, double beta, double* c, long ldc) {
  host_products += m > 0 && alpha != 0;
  for (long j = 0; j < n; ++j) {
    for (long i = 0; i < m; ++i) {
      double sum = 0;
      for (long l = 0; l < k; ++l) sum += a[i + l * lda] * b[l + j * ldb];
      c[i + j * ldc] = alpha * sum + (beta == 0 ? 0 : beta * c[i + j * ldc]);
    }
  }
}

#ifdef CBLAS
void NAME(int layout, int trans_a, int trans_b, INTEGER m, INTEGER n, INTEGER k, double alpha,
          const double* a, INTEGER lda, const double* b, INTEGER ldb, double beta, double* c,
          INTEGER ldc) {
  compute_product(m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
#else
void NAME(const char* trans_a, const char* trans_b, const INTEGER* m, const INTEGER* n,
          const INTEGER* k, const double* alpha, const double* a, const INTEGER* lda,
          const double* b, const INTEGER* ldb, const double* beta, double* c, const INTEGER* ldc,
          size_t length_a, size_t length_b) {
  hidden_lengths = length_a + length_b;
  compute_product(*m, *n, *k, *alpha, a, *lda, b, *ldb, *beta, c, *ldc);
}
#endif
