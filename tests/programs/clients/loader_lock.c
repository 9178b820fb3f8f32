/* BLAS calls while another thread holds a lock of the dynamic loader, and waits for them.
 * With -DPLUGIN it is a library; otherwise: loader_lock constructor|iteration PLUGIN. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "multiply.h"

#ifdef PLUGIN
Dgemm dgemm_;

static void* multiply_once(void* unused) {
  multiply(dgemm_, 200);
  return unused;
}

int multiply_in_thread(void) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, nullptr, multiply_once, nullptr) == 0);
  return pthread_join(thread, nullptr) == 0;
}

[[gnu::constructor]] static void initialize(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "constructor") == 0) multiply_in_thread();
}

[[gnu::destructor]] static void finalize(void) { multiply_in_thread(); }
#else
static int visit_object(struct dl_phdr_info*, size_t, void* function) {
  return ((int (*)(void))function)();
}

int main(int argc, char** argv) {
  alarm(30);
  void* plugin = argc == 3 ? dlopen(argv[2], RTLD_LAZY) : nullptr;
  REQUIRE(plugin != nullptr);
  if (strcmp(argv[1], "iteration") == 0)
    dl_iterate_phdr(visit_object, dlsym(plugin, "multiply_in_thread"));
  return dlclose(plugin);
}
#endif
