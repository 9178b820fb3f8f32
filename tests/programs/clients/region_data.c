// Checks data clauses and device routines against two devices with memory of their own.
#include <omp.h>
#include <openacc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) \
  if (!(condition)) exit(printf("line %d: %s\n", __LINE__, #condition) > 0)

struct Vector {
  int size;
  int unmapped[4];
  int* values;
};

static void check_reference_counts(void) {
  int x[4] = {1, 2, 3, 4};
#pragma omp target enter data map(to : x)
#pragma omp target enter data map(to : x)
  x[0] = 10;
#pragma omp target data map(always, from : x[1 : 1])
#pragma omp target map(tofrom : x)
  x[1] = x[0] * 5, x[2] = 30;
  REQUIRE(x[0] == 10 && x[1] == 5 && x[2] == 3);
#pragma omp target exit data map(from : x)
  REQUIRE(x[2] == 3 && omp_target_is_present(x + 3, 0) && !omp_target_is_present(x, 1));
#pragma omp target exit data map(from : x[2 : 2])
  REQUIRE(x[0] == 10 && x[2] == 30 && !omp_target_is_present(x, 0));

#pragma acc data copy(x)
  {
    acc_copyin(x, sizeof x);
    acc_copyin(x, sizeof x);
#pragma acc serial present(x)
    x[0] = 7;
    acc_copyout_finalize(x, sizeof x);  // ends no structured reference
    REQUIRE(x[0] == 10 && acc_is_present(x, sizeof x));
    REQUIRE(acc_hostptr(acc_deviceptr(x + 1)) == x + 1);
  }
  REQUIRE(x[0] == 7 && !acc_is_present(x, sizeof x));
}

static void check_members_and_attachment(void) {
  int values[4] = {1, 2, 3, 4};
  struct Vector vector = {.size = 2, .values = values};
#pragma omp target data map(tofrom : vector.size, vector.values) map(tofrom : vector.values[1 : 2])
  {
    REQUIRE(!omp_target_is_present(vector.unmapped, 0));
#pragma omp target map(alloc : vector.size, vector.values)
    vector.values[vector.size++] = 30;
    REQUIRE(values[2] == 3);
  }
  REQUIRE(vector.size == 3 && vector.values == values && values[2] == 30);

#pragma acc enter data copyin(vector) copyin(vector.values[0 : 4])
  vector.size = 1;
#pragma acc update device(vector)  // which leaves the attached pointer alone
#pragma acc serial present(vector)
  vector.values[vector.size] = 20;
#pragma acc update self(vector)
  REQUIRE(vector.values == values && values[1] == 2);
#pragma acc exit data copyout(vector.values[0 : 4])
#pragma acc exit data copyout(vector)
  REQUIRE(vector.values == values && values[1] == 20);
}

static void check_alignment_and_firstprivate(void) {
  _Alignas(1024) int aligned[8] = {0, 1};
  int private_values[2] = {1, 2};
  uintptr_t address = 0;
#pragma omp target map(tofrom : aligned[1 : 2], address) firstprivate(private_values)
  {
    address = (uintptr_t)&aligned[1];
    aligned[1] += ++private_values[1];
  }
  REQUIRE(address % 64 == sizeof(int) && aligned[1] == 4 && private_values[1] == 2);
}

static void check_device_memory(void) {
  const int host = omp_get_initial_device();
  int grid[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}};
  int block[2][2] = {0};
  int* first = omp_target_alloc(sizeof grid, 0);
  int* second = omp_target_alloc(sizeof block, 1);
  REQUIRE(host == 2 && omp_target_memcpy(first, grid, sizeof grid, 0, 0, 0, host) == 0);
  REQUIRE(omp_target_memcpy_rect(second, first, sizeof(int), 2, (size_t[]){2, 2}, (size_t[]){0, 0},
                                 (size_t[]){1, 2}, (size_t[]){2, 2}, (size_t[]){3, 4}, 1, 0) == 0);
  REQUIRE(omp_target_associate_ptr(block, second, sizeof block, 0, 1) == 0);
#pragma omp target device(1) is_device_ptr(second)
  second[0] += 100 * omp_get_device_num();
#pragma omp target update from(block) device(1)
  REQUIRE(block[0][0] == 107 && block[0][1] == 8 && block[1][0] == 11 && block[1][1] == 12);
  REQUIRE(omp_target_disassociate_ptr(block, 1) == 0);
  REQUIRE(omp_target_disassociate_ptr(block, 1) != 0);
  REQUIRE(omp_target_memcpy(first, grid, 4, 0, 0, 3, host) != 0);
  omp_target_free(first, 0);
  omp_target_free(second, 1);
}

static void check_host_fallback(void) {
  int x = 1;
#pragma omp target map(to : x) device(omp_get_initial_device())
  x = 2;
  acc_set_device_type(acc_device_host);
#pragma acc serial copyin(x)
  x *= 3;
  REQUIRE(x == 6 && acc_deviceptr(&x) == &x);
  acc_set_device_type(acc_device_not_host);
  REQUIRE(acc_deviceptr(&x) == NULL && acc_get_num_devices(acc_device_not_host) == 2);
}

static void check_dependences_on_host_tasks(void) {
  int x = 1;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out : x) shared(x)
    for (const double start = omp_get_wtime(); omp_get_wtime() < start + 0.02;) x = 2;
#pragma omp target nowait depend(inout : x) map(tofrom : x)
    x *= 10;
#pragma omp task depend(inout : x) shared(x) if (0)
    x += 1;
  }
  REQUIRE(x == 21);
}

#if __GNUC__ >= 16
static void check_iterators_and_async_routines(void) {
  int rows[2][2] = {{1, 2}, {3, 4}};
  int* pointers[2] = {rows[1], rows[0]};
#pragma omp target enter data map(to : pointers)
#pragma omp target map(iterator(i = 0 : 2), tofrom : pointers[i][ : 2])
  pointers[0][1] += pointers[1][0];
  REQUIRE(rows[1][1] == 5);

  omp_depend_t dependence;
#pragma omp depobj(dependence) depend(inout : rows)
  char* bytes = omp_target_alloc(4, 0);
#pragma omp task depend(out : rows) shared(rows)
  rows[0][0] = 0;
  omp_target_memset_async(bytes, 1, 4, 0, 1, &dependence);
  omp_target_memcpy_async(rows, bytes, 4, 0, 0, omp_initial_device, 0, 1, &dependence);
#pragma omp taskwait
  REQUIRE(rows[0][0] == 0x01010101 && omp_get_device_from_uid(omp_get_uid_from_device(1)) == 1);
}
#endif

int main(void) {
  check_reference_counts();
  check_members_and_attachment();
  check_alignment_and_firstprivate();
  check_device_memory();
  check_host_fallback();
  check_dependences_on_host_tasks();
#if __GNUC__ >= 16
  check_iterators_and_async_routines();
#endif
  puts("ok");
}
