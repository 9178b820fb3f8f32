/* Intel's offload pragmas, as C and as C++: scenarios NAME. Prints the results. */
#include <offload.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared.h"

#define CREATE alloc_if(1) free_if(0)
#define REUSE alloc_if(0) free_if(0)
#define FREE alloc_if(0) free_if(1)
#define PRAGMA(text) _Pragma(#text)

static int* make_sequence(int count) {
  int* values = (int*)_mm_malloc(count * sizeof(int), 64);
  for (int i = 0; i < count; ++i) values[i] = i;
  return values;
}

static void print_values(const int* values, int count) {
  for (int i = 0; i < count; ++i) printf("%d%c", values[i], i + 1 < count ? ',' : ' ');
}

static void check_directions(void) {
  int sent = 1, received = 2, both = 3, unnamed = 4, where = -2;
  register int i;
  int large[1000] = {5};
  struct { double x; int marks[2]; } point = {0.5, {6, 7}};
  enum { scale = 10 };
  typedef long wide;
  static int calls[3] = {1, 2, 3};
#pragma offload target(mic) in(sent) out(received), inout(both)
  {
    received = sent + 10;
    sent = both += scale;
    for (i = 0; i < 2; ++i) unnamed += (wide)point.marks[i];
    point.x *= 4;
    large[999] = large[0] + (int)(sizeof large / sizeof large[0]);
    calls[2] += calls[0];
    where = _Offload_get_device_number();
  }
  printf("%d %d %d %d %d %g %d %d %d %d", sent, received, both, unnamed, i, point.x, large[999], calls[2],
         where, _Offload_get_device_number());
}

static void check_persistence(void) {
  int* p = make_sequence(4);
  int total = 0, running_sum = 100;
  for (int step = 0; step < 3; ++step) {
#pragma offload_transfer target(mic:0) if(step == 0) in(p : length(4) \
                                          alloc_if(step == 0) free_if(0)) in(running_sum)
    p[0] = -1;
#  pragma   offload target ( MIC : 2 ) nocopy(p : length(4) alloc_if(0) free_if(step == 3)) nocopy(running_sum)
    running_sum += ++p[0];
  }
  PRAGMA(offload target(mic) in(p : length(0) REUSE) nocopy(running_sum) out(total))
  total = running_sum + p[3];
#pragma offload_transfer target(mic) out(p[0:2] : FREE)
  printf("%d %d ", total, running_sum);
  print_values(p, 4);
}

static void check_sections(void) {
  int *a = make_sequence(12), *b = make_sequence(12), *c = make_sequence(3);
  int matrix[3][4] = {{0}};
  int aligned = 0;
#pragma offload target(mic) in(a[2:3] : alloc(a[1:10]) align(4096)) out(b[0:3:2]) \
    inout(matrix[1:2][1:2]) in(c[0:3] : into(matrix[0][1:3])) out(aligned)
  {
    a[10] = a[4];
    b[0:5] = a[10];
    b[0:5] = b[0:5] * 10;
    matrix[2][2] = matrix[2][3] = matrix[0][3];
    aligned = (uintptr_t)a % 4096 == 0;
  }
  print_values(b, 6), print_values(matrix[2], 4), print_values(&aligned, 1);
#pragma offload target(mic) out(a[0:2] : into(c[1:2]))
  a[0] = 8, a[1] = 9;
  print_values(a, 2), print_values(c, 3);
}

static void check_device_pointers(void) {
  int *device_only = NULL, *device_allocated = NULL, *values = make_sequence(4), *named = make_sequence(2);
#pragma offload_transfer target(mic) nocopy(device_only : length(4) CREATE targetptr)
#pragma offload_transfer target(mic) in(values[0:4] : into(device_only[0:4]) REUSE targetptr)
#pragma offload target(mic) nocopy(device_only : REUSE targetptr) \
    nocopy(device_allocated : length(2) CREATE preallocated targetptr) out(named : length(2) CREATE preallocated)
  {
    device_allocated = (int*)calloc(2, sizeof(int));
    named = (int*)calloc(2, sizeof(int));
    device_allocated[1] = named[0] = device_only[3] * 2;
  }
#pragma offload_transfer target(mic) out(device_allocated[0:2] : into(values[0:2]) REUSE targetptr) \
    nocopy(device_only : FREE targetptr)
  print_values(values, 4), print_values(named, 2);
}

static void check_openmp(int n) {
  double sum = 0, table[n][2];
  int i, threads = 0, chunk = 2, scratch[2] = {7, 7};
  for (i = 0; i < n; ++i) table[i][0] = i;
#pragma offload target(mic)
#pragma omp parallel for reduction(+ : sum) schedule(static, chunk) firstprivate(scratch) num_threads(2)
  for (i = 0; i < n; ++i) {
    scratch[0] = i;
    sum += table[i][1] = table[i][0] * scratch[1];
    if (i == 0) threads = omp_get_num_threads();
  }
  printf("%g %g %d %d", sum, table[n - 1][1], threads, scratch[0]);
}

static int double_value(int x) { return 2 * x; }

static void check_other_files(void) {
  struct { int* values; int count; } list = {make_sequence(3), 3};
  int (*function)(int) = double_value;
  shared_offset = 5;
  shared_values = make_sequence(3);
#pragma offload target(mic) in(shared_offset) in(shared_values : length(3) CREATE)
  shift_shared(3);
  shared_offset = -1;
  if (list.count == 3)
#pragma offload target(mic) out(list.values : length(3)) nocopy(shared_values)
    for (int i = 0; i < list.count; ++i) list.values[i] = function(shared_values[i]);
  else
    abort();
  print_values(list.values, 3), print_values(shared_values, 3);
  printf("%d", offload_in_header());
}

static int is_on_device(const int* p) {
  int found = 0;
#pragma offload target(mic) nocopy(p)
  found = p != NULL;
  return found;
}

static void check_large(void) {
  static struct { int cells[1 << 23]; } grid;
  int *left = make_sequence(4), *right = left + 1, square[2][2] = {{0}};
#pragma offload target(mic) in(left, right : length(3) free_if(0)) out(square : length(4))
  grid.cells[9] = right[2], square[1][1] = left[2] + right[2];
  int found = is_on_device(left);
  found += is_on_device(make_sequence(1));
  printf("%d %d %d ", grid.cells[9], square[1][1], found);
}

/* Each block waits until the host continues and creates a file. */
static void check_signals(void) {
  int *p = make_sequence(1 << 20), *q = make_sequence(1 << 20);
  int count = 2, first = 0, second = 0;
  char tag;
#pragma offload_transfer target(mic:0) in(p : length(1 << 20) CREATE) signal(p)
#pragma offload target(mic:0) wait(p) nocopy(p) out(first) signal(&first)
  {
    while (access("go", F_OK) != 0) usleep(1000);
    first = p[1] += count * 20;
  }
#pragma offload target(mic:0) wait(&first) out(p : length(1 << 20) FREE) signal(&tag)
  second = first + 1;
  count = 3;
#pragma offload_transfer target(mic:0) inout(q : length(1 << 20))
  printf("%d ", _Offload_signaled(0, &tag));
  fclose(fopen("go", "w"));
  while (!_Offload_signaled(0, &tag)) usleep(1000);
#pragma offload_wait target(mic:0) wait(&tag)
  printf("%d %d %d %d", first, second, p[1], count);
}

static void check_threads(void) {
  int* p = make_sequence(4000);
  int error_count = 0;
#pragma omp parallel for num_threads(4) reduction(+ : error_count)
  for (int part = 0; part < 400; ++part) {
    int where = -1;
#pragma offload_transfer target(mic:part % 2) in(p[part * 10 : 10] : CREATE)
#pragma offload target(mic:part % 2) nocopy(p[part * 10 : 10] : REUSE)
    { p[part * 10 + 3] += part, where = _Offload_get_physical_device_number(); }
#pragma offload_transfer target(mic:part % 2) out(p[part * 10 : 10] : FREE)
    error_count += p[part * 10 + 3] != 11 * part + 3 || where != part % 2;
  }
  printf("%d of %d", error_count, _Offload_number_of_devices());
}

static void check_files(void) {
  printf("host ");
#pragma offload target(mic)
  {
    printf("device %s %s %d ", getenv("COLOR"), getenv("SHAPE") ? "shape" : "-", omp_get_max_threads());
    fputs("never closed", fopen("unclosed.txt", "w"));
  }
  printf("host");
}

/* `argument` is "crash", or a number of bytes. */
static void check_failures(const char* argument) {
  const long bytes = atol(argument);
  const int should_crash = strcmp(argument, "crash") == 0;
  char* p = (char*)calloc(bytes + 1, 1);
  _Offload_status status;
  int where = -2;
  OFFLOAD_STATUS_INIT(status);
#pragma offload target(mic) status(status) in(p : length(bytes))
  where = should_crash ? (abort(), 0) : _Offload_get_device_number();
  printf("%d,%d,%d,%d,%d ", status.result, where, status.device_number, (int)status.data_sent, (int)status.data_received);
#pragma offload_transfer target(mic:0) status(status) in(p : length(bytes)) signal(&status)
#pragma offload_wait target(mic:0) status(status) wait(&status)
  printf("%d ", status.result);
#pragma offload target(mic:0) optional status(status) in(p : length(bytes)) signal(p)
  where = _Offload_get_device_number();
#pragma offload_wait target(mic:0) wait(p)
  printf("%d,%d ", status.result, where);
#pragma offload target(mic) if(0) status(status)
  where = 10 * _Offload_get_device_number();
  printf("%d,%d", status.result, where);
#pragma offload target(mic) mandatory in(p : length(bytes))
  {}
}

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  if (strcmp(scenario, "directions") == 0) check_directions();
  if (strcmp(scenario, "persistence") == 0) check_persistence();
  if (strcmp(scenario, "sections") == 0) check_sections();
  if (strcmp(scenario, "device-pointers") == 0) check_device_pointers();
  if (strcmp(scenario, "openmp") == 0) check_openmp(5);
  if (strcmp(scenario, "other-files") == 0) check_other_files();
  if (strcmp(scenario, "large") == 0) check_large();
  if (strcmp(scenario, "signals") == 0) check_signals();
  if (strcmp(scenario, "threads") == 0) check_threads();
  if (strcmp(scenario, "files") == 0) check_files();
  if (strcmp(scenario, "failures") == 0) check_failures(argv[argc - 1]);
  return 0;
}
