/* With the static LAPACK and -Bsymbolic, a library laid out as MKL is: it has upper-case names,
 * and its LAPACKE calls no symbol that can be intercepted. Matrices must be symmetric. */
#include <stdlib.h>

typedef void FortranRoutine(const char*, ...);
FortranRoutine dpotrf_, dsyevx_;

#ifndef NO_MKL
void DPOTRF(void) { abort(); }
void DSYEVX(void) { abort(); }
#endif

int LAPACKE_dpotrf_work(int layout, char uplo, int n, double* a, int lda) {
  int info = 0;
  dpotrf_((layout == 102) == (uplo == 'L') ? "L" : "U", &n, a, &lda, &info, (size_t)1);
  return info;
}

int LAPACKE_dsyevx(int, char jobz, char range, char uplo, int n, double* a, int lda, double vl,
                   double vu, int il, int iu, double abstol, int* m, double* w, double* z, int ldz,
                   int* ifail) {
  const int lwork = 8 * n + 1;
  double* work = malloc((lwork + 5 * n) * sizeof *work);
  int info = 0;
  dsyevx_(&jobz, &range, &uplo, &n, a, &lda, &vl, &vu, &il, &iu, &abstol, m, w, z, &ldz, work,
          &lwork, work + lwork, ifail, &info, (size_t)1, (size_t)1, (size_t)1);
  free(work);
  return info;
}
