/* plugin_host LIBRARY ITERATIONS: loads, calls and unloads a BLAS. Prints dgemm's library. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "multiply.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  for (int iterations = atoi(argv[2]); iterations > 0; --iterations) {
    void* library = dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND);
    REQUIRE(library != NULL && dlsym(RTLD_DEFAULT, "dgemm_") == NULL);
    void* dgemm = dlsym(library, "dgemm_");
    multiply((Dgemm*)dgemm, 8);
    Dl_info symbol_info;
    REQUIRE(dladdr(dgemm, &symbol_info));
    if (iterations == 1) puts(symbol_info.dli_fname);
    dlclose(library);
  }
  return 0;
}
