/* The sizes and offsets shared by thunks.S and the C++ code. route.cpp checks them. */
#pragma once

#define OFFRAMP_THUNK_COUNT 16384
#define OFFRAMP_THUNK_BYTES 16

#define OFFRAMP_HOOK_BYTES 64
#define OFFRAMP_HOOK_ORIGINAL 0
#define OFFRAMP_HOOK_MIN_WORK 8
#define OFFRAMP_HOOK_SIZE_WORDS 16
#define OFFRAMP_HOOK_COUNTER 24
#define OFFRAMP_HOOK_LWORK_WORD 27
#define OFFRAMP_HOOK_TIMING_CREDIT 28

#define OFFRAMP_THREAD_COUNTS 0
#define OFFRAMP_THREAD_PROCESS 8
#define OFFRAMP_THREAD_SAMPLE_PHASE 16

/* Each call advances the phase by 2^32 over the golden ratio, so no periodic pattern of calls is
 * sampled unevenly. A call is a sample if the phase is then below the threshold.
 */
#define OFFRAMP_SAMPLE_STEP 0x9e3779b9
#define OFFRAMP_SAMPLE_THRESHOLD 0x400000
