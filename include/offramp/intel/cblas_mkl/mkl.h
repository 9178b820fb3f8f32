/* The part of mkl.h that -mkl provides where MKL is not installed; see docs/pragmas.md. */
#ifndef OFFRAMP_CBLAS_MKL_H
#define OFFRAMP_CBLAS_MKL_H

#include <cblas.h>
#include <mm_malloc.h>
#include <omp.h>

#define MKL_INT int

/* An alignment that is not a power of two selects the default. */
static __inline void* mkl_malloc(size_t bytes, int alignment) {
  const int is_valid = alignment > 0 && (alignment & (alignment - 1)) == 0;
  return _mm_malloc(bytes, is_valid ? (size_t)alignment : 64);
}

static __inline void mkl_free(void* block) { _mm_free(block); }

/* Returns the elapsed time in seconds. */
static __inline double dsecnd(void) { return omp_get_wtime(); }

#define MKL_malloc mkl_malloc
#define MKL_free mkl_free

#endif
