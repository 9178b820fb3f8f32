/* Only -offload-attribute-target tells the translator that a block uses this file's global. */
#include <math.h>

double weight;

get_length() { return 4; }

double compute_norm(double* values, int length) {
  __declspec(align(64)) double squares[4];
  _mm_prefetch(values, 1);
  squares [0:length] = values [0:length] * values [0:length];
  return sqrt(weight * __sec_reduce_add(squares [0:length]));
}
