// Request loop of the baselines: for each line "CASE COUNT", prints the seconds per iteration.
#pragma once

#include <stdio.h>
#include <time.h>

static double get_monotonic_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (1e-9 * (double)time.tv_nsec);
}

static void serve_requests(void (*run_case)(const char* name, long count)) {
  puts("ready");
  char name[32];
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the harness writes these
  for (long count = 0; fflush(stdout) == 0 && scanf("%31s %ld", name, &count) == 2;) {
    const double start = get_monotonic_seconds();
    run_case(name, count);
    printf("%g\n", (get_monotonic_seconds() - start) / (double)count);
  }
}
