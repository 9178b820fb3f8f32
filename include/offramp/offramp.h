/* Offramp's C interface, which is also its stable ABI; see docs/api.md.
 *
 * Every function is thread-safe. On failure it returns a status, sets the message of
 * offramp_error(), and has enqueued nothing. Any `done` may be NULL.
 */
#ifndef OFFRAMP_H
#define OFFRAMP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* NOLINTBEGIN(performance-enum-size) */
typedef enum offramp_status {
  OFFRAMP_OK,
  OFFRAMP_BAD_ARGUMENT,
  OFFRAMP_UNAVAILABLE, /* the device or library is missing */
  OFFRAMP_OUT_OF_MEMORY,
  OFFRAMP_DEVICE_LOST, /* its memory contents are lost; open it again */
  OFFRAMP_SYSTEM,      /* a system call failed */
  OFFRAMP_UNSUPPORTED, /* this device cannot run that kernel or routine */
  OFFRAMP_NOT_MAPPED,
  OFFRAMP_RELEASED, /* the handle is no longer valid, or never was */
  OFFRAMP_FORKED,   /* the handle belongs to the parent process */
  OFFRAMP_FAILED,   /* a kernel or routine ran, and reported an error */
  OFFRAMP_TIMEOUT
} offramp_status;

/* Returns the message of this thread's last failure. */
const char* offramp_error(void);

/* ---- Devices, streams and events ---- */

typedef uint64_t offramp_handle; /* never 0 */
typedef offramp_handle offramp_device, offramp_stream, offramp_buffer, offramp_result;

/* A position in a stream. It needs no release and may outlive the stream. All zero is complete. */
typedef struct offramp_event {
  offramp_stream stream;
  uint64_t step;
} offramp_event;

typedef struct offramp_device_info {
  char name[32];
  char description[160];
  uint64_t total_bytes; /* of the device's physical memory pool */
  uint64_t safe_bytes;  /* what this process could allocate now */
  uint64_t held_bytes;  /* by this process, idle blocks included */
  uint64_t cap_bytes;   /* UINT64_MAX if there is no limit */
} offramp_device_info;

/* `name` is "cpu", "cuda:1", or NULL for the default. Handles of one name share the device. */
offramp_status offramp_open(const char* name, offramp_device* device);

/* Opens "cpu:N". If it is not yet open, the worker's environment contains only `variables`, a
 * NULL-terminated list of NAME=VALUE strings, and the loader's and Offramp's own variables. */
offramp_status offramp_open_worker(int number, const char* const* variables,
                                   offramp_device* device);

/* Reads the current budget. `owner` is a device, or any handle created from one. */
offramp_status offramp_query(offramp_handle owner, offramp_device_info* info);

/* Work on a stream runs in order. A failure is sticky: the stream skips all later work. */
offramp_status offramp_create_stream(offramp_handle owner, offramp_stream* stream);

/* Waits only for the handle's work on host memory and files. Releasing 0 does nothing. */
offramp_status offramp_release(offramp_handle handle);

/* Returns the event after all work enqueued so far. */
offramp_status offramp_record(offramp_stream stream, offramp_event* event);

/* seconds = 0 polls; a negative value waits without a timeout. */
offramp_status offramp_wait(offramp_event event, double seconds);

/* Waits for all work enqueued so far. */
offramp_status offramp_finish(offramp_stream stream);

/* Later work on `stream` starts after `event`, which may belong to any device. */
offramp_status offramp_after(offramp_stream stream, offramp_event event);

/* Calls `function` on the stream's thread, with the status of all earlier work, once that has
 * completed. Later work waits for `function`, so it must not wait for any. */
offramp_status offramp_notify(offramp_stream stream, void (*function)(void*, offramp_status),
                              void* data);

/* ---- Device memory. Its initial contents are undefined. ---- */

offramp_status offramp_allocate(offramp_handle owner, size_t bytes, offramp_buffer* buffer);

/* Allocates device memory for a host range, and copies nothing. A subrange of a mapped range
 * shares its memory. The mapping ends when its last buffer is released. */
offramp_status offramp_map(offramp_handle owner, const void* host, size_t bytes,
                           offramp_buffer* buffer);

/* Takes ownership of a block that a kernel allocated from its Heap. */
offramp_status offramp_adopt(offramp_handle owner, const void* address, size_t bytes,
                             offramp_buffer* buffer);

/* ---- Transfers. They are asynchronous, so host memory must stay valid until completion. ---- */

/* Between a mapped host range, or a subrange, and its device copy. */
offramp_status offramp_upload(offramp_stream stream, const void* host, size_t bytes,
                              offramp_event* done);
offramp_status offramp_download(offramp_stream stream, void* host, size_t bytes,
                                offramp_event* done);

/* The source or destination of a copy, in bytes. A pitch of 0 means contiguous. */
typedef struct offramp_place {
  offramp_buffer buffer; /* 0 for host memory */
  const void* host;      /* with `mapped`, refers to its copy on the stream's device */
  int mapped;
  size_t offset;
  size_t line_pitch;
  size_t plane_pitch;
} offramp_place;

/* Host to device, device to host, or device to device. `to` or `from` is on the stream's device. */
offramp_status offramp_copy(offramp_stream stream, const offramp_place* to,
                            const offramp_place* from, size_t line_bytes, size_t lines,
                            size_t planes, offramp_event* done);

/* ---- Arguments of kernels and routines ---- */

/* NumPy's kind letter ('i', 'u', 'f', 'c', 'b') and the size. Any other type is 0. */
#define OFFRAMP_TYPE(letter, bytes) ((letter) + 256 * (bytes))

typedef enum offramp_arg_kind {
  OFFRAMP_INTEGER,  /* converted to the parameter's type, if it fits */
  OFFRAMP_REAL,     /* the same, also for complex numbers */
  OFFRAMP_VALUE,    /* `bytes` at `host`, copied during the call */
  OFFRAMP_TEXT,     /* likewise, without a terminator */
  OFFRAMP_FUNCTION, /* `host` is a function or static object; the device gets its own copy's address
                     */
  OFFRAMP_BUFFER,   /* `bytes` from `offset`; SIZE_MAX for the rest */
  OFFRAMP_RESIDENT, /* a mapped host range, which is not copied */
  OFFRAMP_IN,       /* a host range that is copied before the work, */
  OFFRAMP_OUT,      /* after it, */
  OFFRAMP_INOUT,    /* or both: through its mapping if it has one */
  OFFRAMP_RESULT    /* `host` points to an offramp_result, which the launch sets */
} offramp_arg_kind;

typedef struct offramp_arg {
  int32_t kind;
  int32_t type; /* of an array's elements, to be checked; or 0 */
  const void* host;
  size_t bytes;
  offramp_buffer buffer;
  size_t offset;
  int64_t integer;
  double real, imaginary;
} offramp_arg;

static inline offramp_arg offramp_int(int64_t value) { /* also for a letter, such as 'N' */
  const offramp_arg arg = {OFFRAMP_INTEGER, 0, 0, 0, 0, 0, value, 0, 0}; /* NOLINT */
  return arg;
}
static inline offramp_arg offramp_real(double real, double imaginary) {
  const offramp_arg arg = {OFFRAMP_REAL, 0, 0, 0, 0, 0, 0, real, imaginary}; /* NOLINT */
  return arg;
}
static inline offramp_arg offramp_whole(offramp_buffer buffer) {
  const offramp_arg arg = {OFFRAMP_BUFFER, 0, 0, SIZE_MAX, buffer, 0, 0, 0, 0}; /* NOLINT */
  return arg;
}
static inline offramp_arg offramp_host(offramp_arg_kind kind, const void* host, size_t bytes) {
  const offramp_arg arg = {kind, 0, host, bytes, 0, 0, 0, 0, 0};
  return arg;
}

/* ---- Kernels, which are written with kernel.hpp ---- */

typedef struct offramp_kernel offramp_kernel;

/* Finds an OFFRAMP_KERNEL in a shared library, which is loaded as by dlopen and stays loaded.
 * NULL searches the program's loaded libraries. In a library that you load and unload
 * yourself, the kernel is the symbol offramp_kernel_NAME.
 *
 * A `library` whose name ends in .cl is OpenCL C, for "opencl" devices. Launch such a kernel with
 * its index range before its own arguments: an integer, or 1 to 3 int64_t as a value or as `in`. */
offramp_status offramp_find_kernel(const char* library, const char* name,
                                   const offramp_kernel** kernel);

/* A first launch blocks while the device resolves its code. This resolves `kernel`, and a
 * `function` to be passed to it, in advance. Either may be NULL. */
offramp_status offramp_prepare(offramp_handle owner, const offramp_kernel* kernel,
                               const void* function);

offramp_status offramp_launch(offramp_stream stream, const offramp_kernel* kernel,
                              const offramp_arg* args, size_t count, offramp_event* done);

/* Each of these waits for the result's launch. A nonzero `type` is checked. */
offramp_status offramp_result_size(offramp_result result, size_t* bytes);
offramp_status offramp_result_read(offramp_result result, void* host, size_t bytes, int32_t type);
offramp_status offramp_result_buffer(offramp_result result, offramp_buffer* buffer);

/* ---- Math ---- */

/* A level-3 BLAS or LAPACK routine, such as "dgemm", with the arguments of its Fortran interface
 * but no workspaces. Integer arrays have 32 bits. If `info` is omitted, info != 0 is a failure. */
offramp_status offramp_call(offramp_stream stream, const char* routine, const offramp_arg* args,
                            size_t count, offramp_event* done);

typedef enum offramp_fft_kind {
  OFFRAMP_FORWARD,
  OFFRAMP_BACKWARD,
  OFFRAMP_REAL_TO_COMPLEX,
  OFFRAMP_COMPLEX_TO_REAL
} offramp_fft_kind;
/* NOLINTEND(performance-enum-size) */

/* Unscaled transforms with FFTW's layout and signs, as many as `input` contains. `sizes` lists the
 * slowest dimension first, and `real_bytes` is 4 or 8. `input` and `output` may be the same. */
offramp_status offramp_fft(offramp_stream stream, offramp_fft_kind kind, int real_bytes, int rank,
                           const int64_t* sizes, const offramp_arg* input,
                           const offramp_arg* output, offramp_event* done);

/* ---- CUDA interoperability ---- */

/* Returns the cudaStream_t once all earlier work is submitted to it, so yours runs in order. */
offramp_status offramp_native_stream(offramp_stream stream, void** native);

/* Returns the device address. */
offramp_status offramp_native_pointer(offramp_buffer buffer, void** address);

/* Returns the current JSON report, which is valid until this thread's next call of it. */
offramp_status offramp_report(const char** json);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
