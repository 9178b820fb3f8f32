/* Uses offload.h and Intel's omp.h in a file that has no pragma of its own. */
#include <offload.h>
#include <stdio.h>

TARGET_ATTRIBUTE int factor = 1;
TARGET_ATTRIBUTE int scale(int value) { return factor * value; }

void print_target_routines(void) {
  omp_sched_t schedule;
  int chunk_size;
  omp_lock_target_t lock;
  omp_nest_lock_target_t nest_lock;

  kmp_set_defaults("KMP_AFFINITY=compact|OMP_NUM_THREADS=5");
  omp_set_num_threads_target(DEFAULT_TARGET_TYPE, DEFAULT_TARGET_NUMBER, 3);
  omp_set_schedule_target(TARGET_MIC, 0, omp_sched_guided, 7);
  omp_get_schedule_target(TARGET_MIC, 0, &schedule, &chunk_size);
  printf("threads %d %d %d\n", omp_get_max_threads(), omp_get_max_threads_target(TARGET_HOST, 0),
         omp_get_max_threads_target(TARGET_MIC, 0));
  printf("schedule %d %d\n", schedule == omp_sched_guided, chunk_size);
  printf("processors %d\n", omp_get_num_procs_target(TARGET_MIC, 0) == kmp_get_affinity_max_proc());

  omp_init_lock_target(TARGET_MIC, 0, &lock);
  omp_set_lock_target(TARGET_MIC, 0, &lock);
  printf("lock %d", omp_test_lock_target(TARGET_MIC, 0, &lock));
  omp_unset_lock_target(TARGET_MIC, 0, &lock);
  printf(" %d", omp_test_lock_target(TARGET_MIC, 0, &lock));
  omp_init_nest_lock_target(TARGET_MIC, 0, &nest_lock);
  omp_set_nest_lock_target(TARGET_MIC, 0, &nest_lock);
  printf(" %d\n", omp_test_nest_lock_target(TARGET_MIC, 0, &nest_lock));
  factor = 6;
}
