// The C interface: a kernel by name, on memory from the stack.
#include <offramp/offramp.h>
#include <stdio.h>
#include <stdlib.h>

static void check(offramp_status status) {
  if (status == OFFRAMP_OK) return;
  fprintf(stderr, "%s\n", offramp_error());
  exit(1);
}

int main(int argc, char** argv) {
  const double readings[] = {0.1, -0.3, 42, 0.2};
  offramp_device device = 0;
  offramp_stream stream = 0;
  const offramp_kernel* find_outliers = NULL;
  check(offramp_open(argc > 1 ? argv[1] : NULL, &device));
  check(offramp_create_stream(device, &stream));
  check(offramp_find_kernel("./libkernels.so", "find_outliers", &find_outliers));

  offramp_result result = 0;
  const offramp_arg args[] = {offramp_host(OFFRAMP_IN, readings, sizeof readings), offramp_int(1),
                              offramp_host(OFFRAMP_RESULT, &result, 0)};
  check(offramp_launch(stream, find_outliers, args, 3, NULL));

  size_t bytes = 0;
  check(offramp_result_size(result, &bytes));
  double* found = malloc(bytes);
  check(offramp_result_read(result, found, bytes, OFFRAMP_TYPE('f', 8)));
  for (size_t i = 0; i < bytes / sizeof *found; ++i) printf("%g is an outlier\n", found[i]);
  free(found);
  check(offramp_release(result));
  check(offramp_release(stream));
  check(offramp_release(device));
  return 0;
}
