/* The ABI between a translated #pragma offload and its runtime. It precedes the user's first
 * line, so it is C89 and includes nothing. */
#ifndef OFFRAMP_PRAGMA_H
#define OFFRAMP_PRAGMA_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(performance-enum-size) */

typedef enum {
  OFFLOAD_SUCCESS,
  OFFLOAD_DISABLED,
  OFFLOAD_UNAVAILABLE,
  OFFLOAD_OUT_OF_MEMORY,
  OFFLOAD_PROCESS_DIED,
  OFFLOAD_ERROR
} _Offload_result;

typedef struct {
  _Offload_result result;
  int device_number;
  unsigned long data_sent;
  unsigned long data_received;
} _Offload_status;

int _Offload_number_of_devices(void);
int _Offload_get_device_number(void); /* -1 on the host */
int _Offload_get_physical_device_number(void);
int _Offload_signaled(int device, const volatile void* tag);
void _Offload_report(int level);

/* Returns the reference count of the allocation on `device` that contains `host`, or 0. */
int _Offload_find_associated_mic_memory(int device, const void* host, void** host_start,
                                        unsigned long* bytes, void** device_start,
                                        unsigned long* start_offset, int* is_static);

/* Traits of a variable. */
enum {
  OFFRAMP_IS_STATIC = 1,     /* the worker has its own instance */
  OFFRAMP_IS_PERSISTENT = 2, /* its device value persists across offloads */
  OFFRAMP_IS_IN_PLACE = 4    /* a block does not copy it */
};

typedef struct offramp_variable {
  const volatile void* address;
  unsigned long bytes;
  int traits;
} offramp_variable;

/* [start:count:step], where adjacent elements are `stride` bytes apart. */
typedef struct offramp_axis {
  long start, count, step, stride;
} offramp_axis;

/* With rank 0, it has the size of the other side of the copy. */
typedef struct offramp_section {
  const volatile void* base;
  unsigned long array_bytes; /* 0 if unknown */
  int rank;
  offramp_axis axes[6];
} offramp_section;

/* Traits of an item. */
enum {
  OFFRAMP_COPY_IN = 1,
  OFFRAMP_COPY_OUT = 2,
  OFFRAMP_IS_POINTER = 4,
  OFFRAMP_IS_FUNCTION_POINTER = 8,
  OFFRAMP_TARGETPTR = 16,
  OFFRAMP_PREALLOCATED = 32,
  OFFRAMP_HAS_ALLOC_IF = 64
};

/* A variable, or a member of one, as a data clause names it. */
typedef struct offramp_item {
  const char* name;
  int variable;
  const volatile void* address;
  int traits, alloc_if, free_if;
  long align;
  const offramp_section* device; /* in host addresses */
  const offramp_section* host;   /* the same, except with `into` */
  const offramp_section* alloc;  /* or null */
} offramp_item;

typedef struct offramp_pragma {
  const char* file;
  int line;
  long target;
  int condition, is_optional;
  _Offload_status* status;
  void (*block)(void** variables); /* or null */
  int variable_count, item_count, wait_count;
  const offramp_variable* variables;
  const offramp_item* items;
  const unsigned long* waits;
  const unsigned long* signal; /* or null */
} offramp_pragma;

void offramp_run_pragma(const offramp_pragma* pragma);

/* Converts a length in elements to rows. Exits if it is not a multiple of `row_length`. */
long offramp_count_rows(const char* name, long length, long row_length);

/* Runs `block` with `data` as its one inout variable. */
void offramp_run_routine(const char* name, int is_offloaded, int device,
                         void (*block)(void** variables), void* data, unsigned long bytes);

/* Returns the thread count in the argument of kmp_set_defaults, or 0. */
int offramp_parse_openmp_defaults(const char* settings);

typedef struct offramp_global {
  const char* name;             /* null terminates a list */
  const volatile void* address; /* null for a private static member, or one of a template */
  unsigned long bytes;
  int is_copyable;
} offramp_global;

/* The globals and functions reachable from a block or function within its file. */
typedef struct offramp_reach {
  const char* function; /* "" for the globals whose transfers the file's clauses manage */
  const offramp_global* globals;
  const char* const* callees; /* that other files may define; null-terminated */
} offramp_reach;

void offramp_run_pragma_reaching(const offramp_pragma* pragma, const offramp_reach* reach);
void offramp_register_functions(const offramp_reach* functions, int count);
void offramp_unregister_functions(const offramp_reach* functions);

/* NOLINTEND(performance-enum-size) */
#pragma GCC visibility pop
#ifdef __cplusplus
}

template <class Type>
struct offramp_is_pointer {
  enum { value = 0 }; /* NOLINT(performance-enum-size) */
};
template <class Type>
struct offramp_is_pointer<Type* const> {
  enum { value = OFFRAMP_IS_POINTER }; /* NOLINT(performance-enum-size) */
};
template <class Type>
struct offramp_is_pointer<Type* const __restrict> : offramp_is_pointer<Type* const> {};
#endif

/* Optimization hints of Intel's compiler. */
#define __assume_aligned(pointer, bytes) ((void)0)
#define __assume(condition) ((void)0)

#endif
