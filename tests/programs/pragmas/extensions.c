/* Syntax that Intel's compiler accepted; valid as C and as C++. */
#include <stdio.h>

struct Table {
  int rows[2][4];
};

void main() {
  struct Table table = {{{1, 2, 3, 4}, {0, 0, 0, 0}}};
  struct Table* pointer = &table;
  int sum = 0, *result = &sum, indices[4], first = 0, second = 0;
#pragma offload target(mic) in(result)
  *result = 9;
#pragma offload target(mic)
  {
    pointer->rows[0][0] = 10;
    *result += 5;
  }
#pragma offload target(mic)
  {
    table.rows[1][0 : 2 : 2] = table.rows[0][1 : 2];
    table.rows[1][:] += table.rows[0][:];
    table.rows[1][:] *= 1.5;
    sum += __sec_reduce_add(table.rows[1][:] * table.rows[0][0 : 4]);
#pragma omp simd linear(first : 1, second : 2)
    for (int i = 0; i < 4; ++i) {
      indices[i] = first + second;
      first += 1;
      second += 2;
    }
  }
  const int increment = sum / 100;
#pragma omp parallel default(none), shared(sum) num_threads(1)
  sum += increment;
  for (int i = 0; i < 4; ++i) printf("%d,%d ", table.rows[1][i], indices[i]);
  printf("%d", sum);
  return;
}
