/* Intel's omp_*_target routines, each of which calls an OpenMP routine on a device. They are
 * inline, so that they use the program's own OpenMP runtime. */
#ifndef OFFRAMP_TARGET_ROUTINES_H
#define OFFRAMP_TARGET_ROUTINES_H

#include <omp.h>

#include "offramp/detail/pragma.h"

/* NOLINTBEGIN(performance-enum-size, bugprone-macro-parentheses) */
typedef enum TARGET_TYPE { TARGET_NONE, TARGET_HOST, TARGET_MIC } TARGET_TYPE;

typedef struct {
  omp_lock_t lock;
} omp_lock_target_t;

typedef struct {
  omp_nest_lock_t lock;
} omp_nest_lock_target_t;

/* The arguments and the result of any of the routines. */
typedef struct {
  int value;
  omp_sched_t schedule;
  omp_lock_target_t simple;
  omp_nest_lock_target_t nested;
} offramp_routine_data;

/* Defines offramp_call_ROUTINE, which evaluates `expression` on a device with a copy of `*data`. */
#define OFFRAMP_DEFINE_CALL(routine, expression)                                                 \
  static __inline void offramp_block_##routine(void** variables) {                               \
    offramp_routine_data* data = (offramp_routine_data*)variables[0];                            \
    expression;                                                                                  \
  }                                                                                              \
  static __inline void offramp_call_##routine(TARGET_TYPE type, int device,                      \
                                              offramp_routine_data* data) {                      \
    offramp_run_routine(#routine "_target", type == TARGET_MIC, device, offramp_block_##routine, \
                        data, sizeof *data);                                                     \
  }

#define OFFRAMP_DEFINE_SETTER(routine)                                             \
  OFFRAMP_DEFINE_CALL(routine, routine(data->value))                               \
  static __inline void routine##_target(TARGET_TYPE type, int device, int value) { \
    offramp_routine_data data;                                                     \
    data.value = value;                                                            \
    offramp_call_##routine(type, device, &data);                                   \
  }

#define OFFRAMP_DEFINE_GETTER(routine)                                 \
  OFFRAMP_DEFINE_CALL(routine, data->value = routine())                \
  static __inline int routine##_target(TARGET_TYPE type, int device) { \
    offramp_routine_data data;                                         \
    offramp_call_##routine(type, device, &data);                       \
    return data.value;                                                 \
  }

#define OFFRAMP_DEFINE_LOCK_UPDATE(routine, Lock, member)                           \
  OFFRAMP_DEFINE_CALL(routine, routine(&data->member.lock))                         \
  static __inline void routine##_target(TARGET_TYPE type, int device, Lock* lock) { \
    offramp_routine_data data;                                                      \
    data.member = *lock;                                                            \
    offramp_call_##routine(type, device, &data);                                    \
    *lock = data.member;                                                            \
  }

#define OFFRAMP_DEFINE_LOCK_ROUTINES(kind, member)                                        \
  OFFRAMP_DEFINE_LOCK_UPDATE(omp_init_##kind, omp_##kind##_target_t, member)              \
  OFFRAMP_DEFINE_LOCK_UPDATE(omp_destroy_##kind, omp_##kind##_target_t, member)           \
  OFFRAMP_DEFINE_LOCK_UPDATE(omp_set_##kind, omp_##kind##_target_t, member)               \
  OFFRAMP_DEFINE_LOCK_UPDATE(omp_unset_##kind, omp_##kind##_target_t, member)             \
  OFFRAMP_DEFINE_CALL(omp_test_##kind, data->value = omp_test_##kind(&data->member.lock)) \
  static __inline int omp_test_##kind##_target(TARGET_TYPE type, int device,              \
                                               omp_##kind##_target_t* lock) {             \
    offramp_routine_data data;                                                            \
    data.member = *lock;                                                                  \
    offramp_call_omp_test_##kind(type, device, &data);                                    \
    *lock = data.member;                                                                  \
    return data.value;                                                                    \
  }

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* omp_set_nested and omp_get_nested */
#pragma GCC diagnostic ignored "-Wuninitialized"           /* the argument of omp_init_lock */
OFFRAMP_DEFINE_SETTER(omp_set_num_threads)
OFFRAMP_DEFINE_SETTER(omp_set_dynamic)
OFFRAMP_DEFINE_SETTER(omp_set_nested)
OFFRAMP_DEFINE_GETTER(omp_get_max_threads)
OFFRAMP_DEFINE_GETTER(omp_get_num_procs)
OFFRAMP_DEFINE_GETTER(omp_get_dynamic)
OFFRAMP_DEFINE_GETTER(omp_get_nested)
OFFRAMP_DEFINE_LOCK_ROUTINES(lock, simple)
OFFRAMP_DEFINE_LOCK_ROUTINES(nest_lock, nested)
#pragma GCC diagnostic pop

OFFRAMP_DEFINE_CALL(omp_set_schedule, omp_set_schedule(data->schedule, data->value))
static __inline void omp_set_schedule_target(TARGET_TYPE type, int device, omp_sched_t schedule,
                                             int chunk_size) {
  offramp_routine_data data;
  data.schedule = schedule;
  data.value = chunk_size;
  offramp_call_omp_set_schedule(type, device, &data);
}

OFFRAMP_DEFINE_CALL(omp_get_schedule, omp_get_schedule(&data->schedule, &data->value))
static __inline void omp_get_schedule_target(TARGET_TYPE type, int device, omp_sched_t* schedule,
                                             int* chunk_size) {
  offramp_routine_data data;
  offramp_call_omp_get_schedule(type, device, &data);
  *schedule = data.schedule;
  *chunk_size = data.value;
}
/* NOLINTEND(performance-enum-size, bugprone-macro-parentheses) */

#undef OFFRAMP_DEFINE_CALL
#undef OFFRAMP_DEFINE_SETTER
#undef OFFRAMP_DEFINE_GETTER
#undef OFFRAMP_DEFINE_LOCK_UPDATE
#undef OFFRAMP_DEFINE_LOCK_ROUTINES

#endif
