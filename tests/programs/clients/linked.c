/* linked [N [CALLS]]: a minimal BLAS program. */
#include "multiply.h"

Dgemm dgemm_;

int main(int argc, char** argv) {
  for (int calls = argc > 2 ? atoi(argv[2]) : 1; calls > 0; --calls) {
    multiply(dgemm_, argc > 1 ? atoi(argv[1]) : 20);
  }
  return 0;
}
