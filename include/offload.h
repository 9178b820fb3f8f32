/* API of Intel's #pragma offload; see docs/pragmas.md. */
#ifndef OFFRAMP_OFFLOAD_H
#define OFFRAMP_OFFLOAD_H

#include <mm_malloc.h>
#include <omp.h>
#include <stddef.h>
#include <stdint.h>

#include "offramp/detail/pragma.h"
#include "offramp/detail/target_routines.h"

#define TARGET_ATTRIBUTE __declspec(target(mic))
#define DEFAULT_TARGET_TYPE TARGET_MIC
#define DEFAULT_TARGET_NUMBER 0

#define OFFLOAD_STATUS_INIT(status) ((status).result = OFFLOAD_DISABLED)
#define OFFLOAD_STATUS_INITIALIZER {OFFLOAD_DISABLED, -1, 0, 0}

typedef int64_t _Offload_stream;

#define OFFRAMP_NO_STREAMS \
  __attribute__((unavailable("offload streams are not supported; use signal and wait clauses")))
_Offload_stream _Offload_stream_create(int device, int cpu_count) OFFRAMP_NO_STREAMS;
int _Offload_stream_destroy(int device, _Offload_stream stream) OFFRAMP_NO_STREAMS;
int _Offload_stream_delete(_Offload_stream stream) OFFRAMP_NO_STREAMS;
int _Offload_stream_completed(int device, _Offload_stream stream) OFFRAMP_NO_STREAMS;
int _Offload_stream_is_empty(_Offload_stream stream) OFFRAMP_NO_STREAMS;
int _Offload_device_streams_completed(int device) OFFRAMP_NO_STREAMS;
#undef OFFRAMP_NO_STREAMS

#define OFFRAMP_NO_SHARED_MEMORY \
  __attribute__((unavailable("Cilk's shared memory is not supported; use in and out clauses")))
void* _Offload_shared_malloc(size_t bytes) OFFRAMP_NO_SHARED_MEMORY;
void* _Offload_shared_aligned_malloc(size_t bytes, size_t alignment) OFFRAMP_NO_SHARED_MEMORY;
void _Offload_shared_free(void* block) OFFRAMP_NO_SHARED_MEMORY;
void _Offload_shared_aligned_free(void* block) OFFRAMP_NO_SHARED_MEMORY;
#undef OFFRAMP_NO_SHARED_MEMORY

#endif
