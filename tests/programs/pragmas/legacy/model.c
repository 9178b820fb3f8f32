/* C89 as Intel's compiler accepted it: implicit declarations, and old-style definitions. */
#include <stdio.h>

double weight;
double compute_norm();

void main(argc) int argc;
{
  typedef int bool;
  bool is_on_device = 0;
  double norm, *values = _mm_malloc(4 * sizeof(double), 64);
  values [0:4] = 3.0;
  weight = 4;
#pragma offload target(mic) in(values : length(4))
  {
    norm = compute_norm(values, get_length());
    is_on_device = _Offload_get_device_number() == 0;
  }
  printf("%g %d", norm, is_on_device);
  _mm_free(values);
  if (argc == 1) return;
}
