// OpenMP target and OpenACC regions: regions SCENARIO [ARGUMENT]. Prints the results.
#include <dlfcn.h>
#include <fcntl.h>
#include <omp.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int counts[2] = {10, 20};
int linked[4];
#pragma omp declare target(counts)
#pragma omp declare target link(linked)

static void where(void) {
  int results[4] = {0};
  int input_only = 1;
#pragma omp target map(tofrom : results) map(to : input_only)
  {
    results[0] = omp_is_initial_device();
    results[1] = omp_get_device_num();
    input_only = 2;
  }
#pragma acc serial copy(results)
  results[2] = acc_on_device(acc_device_not_host);
  printf("%d %d %d %d of %d\n", results[0], results[1], results[2], input_only,
         omp_get_num_devices());
}

static void update_globals(void) {
  counts[0] = 11;
#pragma omp target update to(counts[0 : 1])
  counts[1] = -1;
#pragma omp target
  counts[1] += counts[0];
#pragma omp target update from(counts)
  printf("%d %d\n", counts[0], counts[1]);
}

static void print_thread_counts(void) {
  int threads[2] = {0};
  int teams = 0;
#pragma omp target teams num_teams(3) thread_limit(1) map(from : threads[0 : 1])
#pragma omp parallel num_threads(2)
  threads[0] = omp_get_num_threads();
#pragma omp target map(from : threads[1 : 1], teams)
#pragma omp parallel num_threads(2)
#pragma omp single
  threads[1] = omp_get_num_threads(), teams = omp_get_num_teams();
  printf("%d %d %d\n", threads[0], threads[1], teams);
}

#pragma acc routine(access) seq

// Each region blocks until the host continues and creates a file.
static void run_async_regions(void) {
  char path[] = "go";
  int x[1] = {1};
#pragma acc enter data copyin(x) async(1)
#pragma acc serial present(x) copyin(path) async(1)
  for (x[0] += 1; access(path, F_OK) != 0;) {
  }
#pragma acc serial present(x) wait(1) async(2)
  x[0] *= 10;
#pragma acc update self(x) async(2)
  printf("%d ", acc_async_test(2));
  fclose(fopen(path, "w"));
#pragma acc wait
  printf("%d %d ", acc_async_test(2), x[0]);

#pragma acc exit data delete(x)
  unlink(path);
#pragma omp target nowait map(tofrom : x) map(to : path)
  for (x[0] += 1; access(path, F_OK) != 0;) {
  }
  fclose(fopen(path, "w"));
#pragma omp taskwait
  printf("%d\n", x[0]);
}

#pragma acc routine(usleep) seq

static void check_queue_order(void) {
  int values[8] = {0};
  int scalar = 0;
#pragma acc data copy(values) copyin(scalar)
  {
#pragma acc serial async
    usleep(50000);
    for (int i = 0; i < 4; ++i) {
#pragma acc parallel present(values) async
      values[i] = i;  // i is captured at enqueue time
    }
    for (int i = 4; i < 8; ++i) {
#pragma acc serial present(values) async
      values[i] = i;
    }
#pragma acc serial async
    usleep(50000);
#pragma acc serial present(scalar) async
    scalar = 7;
#pragma acc update self(scalar) async
#pragma acc update device(scalar) async
#pragma acc serial present(scalar, values) async
    values[0] = scalar;
  }  // with no wait
  for (int i = 0; i < 8; ++i) printf("%d", values[i]);

  const size_t before = acc_get_property(0, acc_device_not_host, acc_property_free_memory);
  acc_malloc(400);
  printf(" %zu\n", before - acc_get_property(0, acc_device_not_host, acc_property_free_memory));
}

static void exceed_device_memory(void) {
  const size_t memory_limit = acc_get_property(0, acc_device_not_host, acc_property_memory);
  printf("%s %zu\n", acc_get_property_string(0, acc_device_not_host, acc_property_name),
         memory_limit);
  char* array = calloc(memory_limit + 1, 1);
#pragma acc enter data copyin(array[0 : memory_limit + 1])
}

static void forget_a_clause(void) {
  struct {
    int* values;
  } outer = {calloc(1 << 20, sizeof(int))};
#pragma omp target map(to : outer)
  outer.values[0] = 1;
}

static void add_linked(void) { linked[0] = linked[1] + linked[2]; }
#pragma omp declare target(add_linked)

static void map_link_variable(void) {
  const int was_present = omp_target_is_present(linked, 0);
  linked[1] = 5;
  linked[2] = 6;
#pragma omp target map(linked[0 : 2])
  add_linked();  // the device has not received linked[2]
  printf("%d %d %d\n", was_present, linked[0], omp_target_is_present(linked + 1, 0));
}

// A lone thread starts the first region at once. The others wait for their dependences.
static void order_by_dependences(void) {
  char path[] = "started";
  int x[1] = {1};
#pragma omp target enter data map(to : x) nowait depend(out : x)
#pragma omp target nowait depend(inout : x) map(to : path)
  {
    close(creat(path, 0600));
    usleep(50000);
    x[0] += 1;
  }
  while (access(path, F_OK) != 0) usleep(1000);
  for (int step = 2; step < 4; ++step) {
    double factor = step;  // which GCC passes by address
#pragma omp target nowait depend(inout : x) firstprivate(factor)
    x[0] = (x[0] * (int)factor) + 1;
  }
#pragma omp target update from(x) nowait depend(inout : x)
#pragma omp target exit data map(delete : x) depend(in : x)
  printf("%d %d\n", x[0], omp_target_is_present(x, 0));
}

static void use_unknown_map_kind(void) {
  extern void GOMP_target_data_ext(int, size_t, void**, size_t*, unsigned short*);
  GOMP_target_data_ext(-1, 1, (void*[]){counts}, (size_t[]){4}, (unsigned short[]){0x2ee});
}

static void map_partly_present_array(void) {
  int values[8] = {0};
#pragma acc enter data copyin(values[0 : 4])
#pragma acc enter data copyin(values[2 : 4])
}

static void require_absent_array(void) {
  int values[8] = {0};
#pragma acc serial present(values)
  values[0] = 1;
}

static void load_library(const char* path) {
  where();
  void* library = dlopen(path, RTLD_NOW);
  ((void (*)(void))dlsym(library, "report_total"))();
  dlclose(library);
}

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  if (strcmp(scenario, "where") == 0) where();
  if (strcmp(scenario, "globals") == 0) update_globals();
  if (strcmp(scenario, "settings") == 0) print_thread_counts();
  if (strcmp(scenario, "async") == 0) run_async_regions();
  if (strcmp(scenario, "order") == 0) check_queue_order();
  if (strcmp(scenario, "memory") == 0) exceed_device_memory();
  if (strcmp(scenario, "missing_map") == 0) forget_a_clause();
  if (strcmp(scenario, "link") == 0) map_link_variable();
  if (strcmp(scenario, "depend") == 0) order_by_dependences();
  if (strcmp(scenario, "unknown_kind") == 0) use_unknown_map_kind();
  if (strcmp(scenario, "partial") == 0) map_partly_present_array();
  if (strcmp(scenario, "absent") == 0) require_absent_array();
  if (strcmp(scenario, "dlopen") == 0) load_library(argv[argc - 1]);
  if (strcmp(scenario, "device_number") == 0)
    printf("%d %s\n", omp_get_default_device(), getenv("ACC_DEVICE_NUM"));
  return 0;
}
