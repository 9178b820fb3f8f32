/* Adds the extensions of Intel's omp.h to GCC's; see docs/pragmas.md. */
#ifndef OFFRAMP_INTEL_OMP_H
#define OFFRAMP_INTEL_OMP_H

#pragma GCC system_header /* #include_next is an extension */
#include_next <omp.h>
#include <stdlib.h>

#include "offramp/detail/pragma.h"

/* Applies OMP_NUM_THREADS from a list such as "OMP_NUM_THREADS=4|KMP_AFFINITY=compact". */
static __inline void kmp_set_defaults(const char* settings) {
  const int thread_count = offramp_parse_openmp_defaults(settings);
  if (thread_count > 0) omp_set_num_threads(thread_count);
}

static __inline int kmp_get_affinity_max_proc(void) { return omp_get_num_procs(); }

/* A hint for the spin time of idle threads, which libgomp fixes at start-up. */
static __inline void kmp_set_blocktime(int milliseconds) { (void)milliseconds; }

#endif
